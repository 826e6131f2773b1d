"""A network's last states → answers, their scores and the training loss."""
