"""The gcloud commands for one queued resource, and how their answers are read."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

# Our own two states, beside those of the TPU API.
GONE = "GONE"
UNKNOWN = "UNKNOWN"

BUNDLE_NAME = "mrcjax.tar.gz"
WORKER_SCRIPT = "mrcjax/tree/launch/worker.sh"


@dataclass(frozen=True)
class Reply:
    ok: bool
    output: str
    error: str


@dataclass(frozen=True)
class State:
    name: str
    reason: str = ""
    caused_by_user: bool = False

    @property
    def preempted(self) -> bool:
        return self.name in ("SUSPENDING", "SUSPENDED") and not self.caused_by_user

    @property
    def ended(self) -> bool:
        return self.name in ("SUSPENDING", "SUSPENDED", "FAILED", "DELETING", GONE)


@dataclass(frozen=True)
class Slice:
    """A queued resource with one node of the same name. Methods build commands and run nothing."""

    name: str
    project: str
    zone: str
    accelerator: str
    runtime: str
    create_flags: tuple[str, ...]
    internal_ip: bool

    def list_zone(self) -> list[str]:
        return self._command("queued-resources", "list", "--format=json")

    def create(self) -> list[str]:
        return self._command(
            "queued-resources",
            "create",
            self.name,
            f"--node-id={self.name}",
            f"--accelerator-type={self.accelerator}",
            f"--runtime-version={self.runtime}",
            *self.create_flags,
        )

    def describe(self) -> list[str]:
        return self._command("queued-resources", "describe", self.name, "--format=json")

    def delete(self) -> list[str]:
        return self._command("queued-resources", "delete", self.name, "--force")

    def upload(self, bundle: Path) -> list[str]:
        return self._on_all_workers("scp", str(bundle), f"{self.name}:{BUNDLE_NAME}")

    def install(self, packages: Sequence[str]) -> list[str]:
        install = shlex.join(["bash", WORKER_SCRIPT, "install", *packages])
        return self._ssh(f"tar -xzf {BUNDLE_NAME} && {install}")

    def worker(self, action: str, attempt: int, *arguments: str) -> list[str]:
        """Calls worker.sh. One shell, the remote one, reads the command, so it is quoted once."""
        return self._ssh(shlex.join(["bash", WORKER_SCRIPT, action, str(attempt), *arguments]))

    def _ssh(self, script: str) -> list[str]:
        return self._on_all_workers("ssh", self.name, f"--command={script}")

    def _on_all_workers(self, *words: str) -> list[str]:
        route = ["--internal-ip"] if self.internal_ip else []
        return self._command("tpu-vm", *words, "--worker=all", *route)

    def _command(self, *words: str) -> list[str]:
        where = [f"--project={self.project}", f"--zone={self.zone}"]
        return ["gcloud", "compute", "tpus", *words, *where, "--quiet"]


def run(command: list[str], minutes: float = 5) -> Reply:
    """Runs in a process group of its own, so the terminal's Ctrl-C cannot cut a deletion short."""
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            output, error = process.communicate(timeout=60 * minutes)
        except subprocess.TimeoutExpired:
            return Reply(False, "", f"gcloud gave no answer in {minutes} minutes.")
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
    return Reply(process.returncode == 0, output, error.strip())


def read_state(tpu: Slice) -> State:
    """An error is `UNKNOWN`, never `GONE`, unless the service says that it has no such resource."""
    reply = run(tpu.describe())
    if not reply.ok:
        return State(GONE) if "NOT_FOUND" in reply.error else State(UNKNOWN, reply.error)
    try:
        state = json.loads(reply.output)["state"]
        reason = state.get("failedData", {}).get("error", {}).get("message", "")
        return State(state["state"], reason, state.get("stateInitiator") == "USER")
    except (ValueError, KeyError, TypeError):
        return State(UNKNOWN, f"gcloud answered {reply.output[:200]!r}")
