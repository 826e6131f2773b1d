"""Launchers that run a mrcjax command on a TPU slice, under Slurm or on GKE.

They use only the standard library and the config's declarations, which need no more, so the
launching machine needs nothing installed. Where mrcjax's dependencies are, `survey` checks more.
See docs/pods.md.
"""
