import pytest

from mrcjax import InputError
from mrcjax.cli.flags import parse_command
from mrcjax.cli.verbs import read_config
from mrcjax.config.config_file import read_config_file
from mrcjax.config.fields import Config
from mrcjax.config.overrides import override
from mrcjax.prompts.windows import Role
from mrcjax.study.jobs import list_jobs
from mrcjax.study.runner import study_folder
from mrcjax.study.sizes import Library, measure
from mrcjax.zones.anatomy import Anatomy
from mrcjax.zones.sweeps import list_conditions

PAPER = ("table1", "table2", "table3", *(f"figure{n}" for n in range(3, 8)))
STUDIES = [
    "paper.py",
    *(f"paper.py:{name}" for name in PAPER),
    "xquad.py",
    "laptop.py:study",
    "bidaf.py:ablations",
]
TRAININGS = [
    "baseline.py:squad",
    "baseline.py:cmrc",
    "laptop.py",
    "bidaf.py",
    "bidaf.py:cloze",
    "bidaf.py:laptop",
]


@pytest.fixture
def config(repository):
    def config(spec, **study):
        from_file = override(Config(), read_config_file(f"{repository}/configs/{spec}"))
        return override(from_file, {"study": study} if study else {})

    return config


def test_no_config_is_left_out(repository):
    files = {path.name for path in (repository / "configs").glob("*.py")}
    # These have their own tests.
    others = {"settings_of_papers.py", "ioi.py", "redefine.py", "retrieval.py"}
    assert files == {spec.split(":")[0] for spec in STUDIES + TRAININGS} | others


@pytest.mark.parametrize(("variant", "patches"), [("heads", 144), ("grid", 576), ("classes", 49)])
def test_the_indirect_object_config_patches_gpt2s_heads(repository, variant, patches):
    words = ["sweep", "--config", f"{repository}/configs/ioi.py:{variant}"]
    sweep = read_config(parse_command(words)).sweep
    anatomy = Anatomy(
        12, 12, causal=True, spans=("io", "s1", "s2"), roles=Role.PASSAGE | Role.RESPONSE
    )
    choices = {} if sweep.conditions else {"zones": sweep.zones, "op": sweep.op}
    conditions = list_conditions(sweep.conditions or sweep.name, anatomy, **choices)
    assert sum(bool(each.parts) and each.patches for each in conditions) == patches


@pytest.mark.parametrize("spec", STUDIES)
@pytest.mark.slow
def test_every_study_is_planned_with_no_download(config, spec):
    sizes = measure(list_jobs(config(spec, only="seed=0")), Library())
    assert all(size.training_flops > 0 < min(size.sweep_flops.values()) for size in sizes)


@pytest.mark.parametrize("spec", TRAININGS)
def test_every_training_config_names_its_model(config, spec):
    assert config(spec).model


def test_each_model_is_trained_once_for_all_its_tables_and_languages(config):
    assert len(list_jobs(config("paper.py:table1"))) == 100
    assert len(list_jobs(config("paper.py"))) == 100 + 5 * 5
    assert [len(job.runs) for job in list_jobs(config("xquad.py"))] == [11] * 5


def test_only_the_papers_recipe_is_set_beside_its_figures(config):
    assert list_jobs(config("paper.py:table2"))[0].is_as_in_paper
    assert list_jobs(config("bidaf.py:ablations"))[0].is_as_in_paper
    for change in ({"train.batch_size": 8}, {"train.steps": 9}, {"windows.length": 384}):
        assert not list_jobs(override(config("paper.py:table2"), change))[0].is_as_in_paper


def test_variants_with_the_same_models_share_their_folder(config):
    assert study_folder(config("paper.py:table2")) == study_folder(config("paper.py:table3"))


def test_a_dataset_with_a_recipe_of_its_own_gets_a_model_of_its_own(config):
    changes = [{}, {"language": "de"}, {"train": {"epochs": 1}}]
    datasets = [
        {"name": str(at), "train": "t", "eval": "e", "config": each}
        for at, each in enumerate(changes)
    ]
    jobs = list_jobs(config("xquad.py", datasets=datasets, seeds=[0]))
    assert [list(job.runs) for job in jobs] == [["0", "1"], ["2"]]


def test_shards_and_filters_divide_the_jobs(config):
    def paths(**study):
        return [job.path(job.trained_on) for job in list_jobs(config("paper.py:table1", **study))]

    assert sorted(path for at in range(3) for path in paths(shard=f"{at}/3")) == sorted(paths())
    assert paths(only="mask=p2q,seed=0,seed=4,dataset=cmrc") == [
        f"bert-base-chinese/cmrc/p2q/seed-{seed}" for seed in (0, 4)
    ]


@pytest.mark.parametrize(
    ("study", "cause"),
    [
        ({"shard": "3/3"}, "from 0 to N-1"),
        ({"only": "mask=p2z"}, "No job"),
        ({"only": "maks=p2q"}, "Did you mean 'mask'"),
        ({"models": [{"name": "a", "sweep": "grid"}]}, "Did you mean 'sweeps'"),
        ({"models": [{"name": f"{org}/bert", "train": True} for org in "ab"]}, "share the label"),
        ({"datasets": [{"name": "squad"}]}, "eval is missing"),
        ({"models": [{"name": "a", "train": "no"}]}, r"models\[0\]: train must be true or false"),
        ({"models": [{"name": "a", "label": 3}]}, "label must be text"),
        ({"models": [{"name": "a", "size": {"layers": "2"}}]}, "must be a whole number"),
        ({"models": [{"name": "a", "config": ["limit"]}]}, "config must be a dictionary"),
        ({"models": [{"name": "a", "seeds": [-1]}]}, "from 0 to"),
        ({"models": [{"name": "a", "paper": "sqad"}]}, "Did you mean 'squad'"),
        ({"models": [{"name": "a", "config": {"train.mask": "p2"}}]}, "train.mask has no effect"),
        ({"models": [{"name": "a", "config": {"study.seeds": 1}}]}, "study.seeds has no effect"),
        (
            {
                "models": [{"name": "a", "train": False}],
                "datasets": [{"name": "a", "eval": "e", "config": {"segment_ids": False}}],
            },
            "Set segment_ids for a model",
        ),
        ({"models": [None]}, "must be text or a dictionary"),
        ({"datasets": [{"name": "a", "eval": ""}]}, "eval is empty"),
        ({"datasets": [{"name": "a", "eval": "e", "train_limit": 0.5}]}, "whole number"),
    ],
)
def test_a_faulty_study_is_refused_with_the_cause(config, study, cause):
    with pytest.raises(InputError, match=cause):
        list_jobs(config("paper.py:table1", **study))
