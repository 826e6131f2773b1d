import dataclasses
import gc
import importlib.metadata
import os
import pathlib
import signal
import tempfile

import pytest
from hypothesis import HealthCheck, settings

# Set before JAX is imported, here and in every process that a test starts.
os.environ.setdefault("JAX_PLATFORMS", "cpu")
# Tiny models spend their time compiling, and this halves it.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
# XLA's older code generator for CPUs takes a further sixth off. A newer XLA aborts at this flag.
if importlib.metadata.version("jaxlib").startswith("0.10."):
    # The workers keep both cores busy, so compiling a program in parts only adds work.
    _FLAGS = "--xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1"
    os.environ.setdefault("XLA_FLAGS", _FLAGS)
# Lowering otherwise records a traceback for every operation.
os.environ.setdefault("JAX_TRACEBACK_IN_LOCATIONS_LIMIT", "0")
# At Python's usual rate, looking for cycles among JAX's objects takes a twelfth of the time.
gc.set_threshold(200_000, 20, 20)
os.environ["NO_GCE_CHECK"] = "true"
for name in ("MRCJAX_DISTRIBUTED", "SLURM_STEP_NUM_TASKS", "TPU_WORKER_HOSTNAMES"):
    os.environ.pop(name, None)
_CACHE = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", _CACHE.name)
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_make_parametrize_id(val, argname):
    """Workers must agree on the tests' names, and bytes may hold the time, as gzip's do."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(scope="session", autouse=True)
def _float32_by_default():
    """Tolerances and stored runs are float32's, which only a CPU has as its default."""
    from mrcjax.jobs import fine_tuning
    from mrcjax.models import loading

    if os.environ["JAX_PLATFORMS"] != "cpu":
        for module in (loading, fine_tuning):
            module.default_precision = lambda training=False: "float32"


@pytest.fixture(scope="module", autouse=True)
def _room_to_compile():
    """Each compiled kernel takes memory mappings, and XLA crashes beyond Linux's 65,530."""
    maps = pathlib.Path("/proc/self/maps")
    if maps.exists() and maps.read_text().count("\n") > 25_000:
        import jax

        jax.clear_caches()


@pytest.fixture(scope="session")
def repository():
    return pathlib.Path(__file__).parent.parent


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory):
    from tests import tiny

    return tiny.write_model(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture(scope="session")
def tiny_model(tiny_folder):
    import mrcjax

    return mrcjax.load_model(tiny_folder)


@pytest.fixture(scope="session")
def language_folder(tmp_path_factory):
    from tests import tiny

    return tiny.write_language_model(tmp_path_factory.mktemp("models") / "talker")


@pytest.fixture(scope="session")
def language_model(language_folder):
    import mrcjax

    return mrcjax.load_model(language_folder)


@pytest.fixture(scope="session")
def sample():
    import mrcjax

    return mrcjax.load_data("sample")


@pytest.fixture(scope="session")
def own_answers(tiny_model, sample, tmp_path_factory):
    from tests import tiny

    return tiny.answered_by(tiny_model, sample, tmp_path_factory.mktemp("own-answers"))


@dataclasses.dataclass
class Ended:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command in this process, in an empty folder."""
    from mrcjax.cli.main import run

    def command(*words):
        capsys.readouterr()
        return Ended(run(list(map(str, words))), *capsys.readouterr())

    monkeypatch.chdir(tmp_path)
    before = signal.getsignal(signal.SIGTERM)
    yield command
    signal.signal(signal.SIGTERM, before)


@pytest.fixture
def only_tables(monkeypatch):
    """For a test that reads only the tables which a report saves beside its figures."""
    monkeypatch.setattr("mrcjax.pages.report.page.save_figures", lambda *_: None)
