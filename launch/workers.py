"""Installs, starts and follows a job on all workers of an active slice, through worker.sh."""

import re
from dataclasses import dataclass
from pathlib import Path

from launch import gcloud
from launch.console import relay, say
from launch.job import USER_FAULT, Job
from launch.rental import Failed, Rental

SSH_TRIES = 10
INSTALL_TRIES = 3
DEVICE_CHECK = Job(("check",))


@dataclass
class Workers:
    rental: Rental
    attempt: int = 0

    def install(self, bundle: Path, packages: list[str]) -> None:
        say("Installing the working tree on all workers.")
        self._insist(self.rental.tpu.upload(bundle), minutes=30)
        self._insist(self.rental.tpu.install(packages), minutes=30, tries=INSTALL_TRIES)

    def check_devices(self) -> None:
        say("Checking the devices with `mrcjax check`.")
        if faults := self._run_once(DEVICE_CHECK):
            raise Failed(
                f"`mrcjax check` ended with status {', '.join(faults)}, so the job is not started. "
                "Please report what it printed. --no-device-check starts the job all the same."
            )

    def run(self, job: Job, restarts: int) -> int:
        """Returns 0 or `USER_FAULT`. Any other end is followed by a restart, while one is left."""
        done = 0
        while faults := self._run_once(job):
            if str(USER_FAULT) in faults:
                return USER_FAULT
            outcome = f"The job ended with status {', '.join(faults)}"
            if done == restarts:
                raise Failed(f"{outcome}, and no restart is left.")
            done += 1
            say(f"{outcome}. Restart {done} of {restarts}.")
        return 0

    def _run_once(self, job: Job) -> list[str]:
        """The statuses other than 0 with which workers ended."""
        self.attempt += 1
        self._insist(self.rental.tpu.worker("start", self.attempt, *job.arguments))
        if faults := sorted(self._follow() - {"0"}):
            self._insist(self.rental.tpu.worker("stop", self.attempt))
            self._relay_log()
            if str(USER_FAULT) not in faults:
                self.rental.pause()  # a pre-emption reaches the job before it shows in the state
                self.rental.check()
        return faults

    def stop(self) -> None:
        """Sends SIGTERM and waits while the job saves. Unreachable workers are left alone."""
        if gcloud.run(self.rental.tpu.worker("stop", self.attempt)).ok:
            self._relay_log()

    def _follow(self) -> set[str]:
        """Waits until all workers are done or one has failed, and returns how they ended."""
        while True:
            answer = self._insist(self.rental.tpu.worker("status", self.attempt))
            statuses = set(re.findall(r"mrcjax-status=(\w+)", answer))
            self._relay_log()
            if not statuses:
                raise Failed(f"The workers gave no status, but {answer!r}.")
            if statuses == {"0"} or statuses - {"0", "running"}:
                return statuses - {"running"}
            self.rental.pause()

    def _relay_log(self) -> None:
        relay(gcloud.run(self.rental.tpu.worker("log", self.attempt)).output)

    def _insist(self, command: list[str], minutes: float = 5, tries: int = SSH_TRIES) -> str:
        """Repeats a command. A failure while the service is silent too is our network's fault."""
        failures = 0
        while not (reply := gcloud.run(command, minutes)).ok:
            if self.rental.check().name != gcloud.UNKNOWN:
                failures += 1
                say(f"A command on the workers failed ({failures} of {tries}):\n{reply.error}")
            if failures == tries:
                raise Failed("Giving up on the workers.")
            self.rental.pause()
        return reply.output
