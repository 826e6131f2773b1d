import json

import pytest

from mrcjax import InputError, Windowing, load_model
from mrcjax.models.families import FAMILIES
from mrcjax.models.loading import describe_model, load_weights
from tests import tiny

CONFIG = {
    "model_type": "roberta",
    "vocab_size": 50,
    "max_position_embeddings": 32,
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"num_attention_heads": 3}, "3 heads, which do not divide its width of 16"),
        ({"num_hidden_layers": 0}, "num_hidden_layers must be above 0"),
        ({"num_hidden_layers": "2"}, "num_hidden_layers must be a whole number"),
        ({"layer_norm_eps": None}, "layer_norm_eps must be a number"),
        ({"hidden_act": ["gelu"]}, "hidden_act must be text"),
        ({"hidden_dropout_prob": 2}, "hidden_dropout_prob must be at least 0 and below 1"),
        ({"pad_token_id": None}, "pad_token_id must be a whole number"),
        ({"pad_token_id": 40}, "no position for a token"),
    ],
)
def test_a_wrong_value_in_a_config_is_named(change, message):
    with pytest.raises(InputError, match=message):
        FAMILIES["roberta"].read(CONFIG | change)


@pytest.mark.parametrize(
    ("family", "change", "message"),
    [
        ("bert", {"position_embedding_type": "relative_key"}, "position_embedding_type"),
        ("modernbert", {"rope_scaling": {"rope_type": "yarn"}}, "rope_scaling"),
        ("modernbert", {"rope_parameters": {"full_attention": {"rope_type": "yarn"}}}, "rope_type"),
        ("modernbert", {"layer_types": ["full_attention", "chunked"]}, "layer_types"),
        ("modernbert", {"is_causal": True}, "is_causal"),
        ("modernbert", {"head_dim": 4}, "head_dim"),
        ("deberta-v2", {"conv_groups": 2}, "conv_groups"),
        ("deberta-v2", {"embedding_size": 8}, "embedding_size"),
        ("deberta-v2", {"attention_head_size": 4}, "attention_head_size"),
    ],
)
def test_a_switch_that_we_do_not_compute_is_refused(family, change, message):
    with pytest.raises(InputError, match=message):
        FAMILIES[family].read(CONFIG | {"model_type": family} | change)


def test_modernberts_older_and_newer_configs_are_one_architecture():
    older = {"global_attn_every_n_layers": 2, "global_rope_theta": 90, "local_rope_theta": 20}
    rotary = {"full_attention": {"rope_theta": 90.0}, "sliding_attention": {"rope_theta": 20.0}}
    newer = {"layer_types": list(rotary), "rope_parameters": rotary}
    one, other = (FAMILIES["modernbert"].read(CONFIG | each) for each in (older, newer))
    assert one == other
    assert (one.rotary_bases, one.radii) == ((90, 20), (32, 64))


def test_another_tasks_classifier_is_not_taken_for_modernberts_qa_head(tmp_path):
    folder = tiny.write_model(tmp_path, **tiny.FAMILIES["modernbert"])
    theirs = load_model(folder).network.tensors()
    config = json.loads((folder / "config.json").read_text())
    config["architectures"] = ["ModernBertForSequenceClassification"]
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match="no question-answering head"):
        load_model(folder)
    new = load_weights(describe_model(folder), new_head_seed=0).network.tensors()
    changed = {name for name in new if (new[name] != theirs[name]).any()}
    assert changed == {"classifier.weight", "classifier.bias"}


def test_a_window_is_longer_than_512_tokens_only_on_request(tmp_path):
    config = tiny.FAMILIES["modernbert"] | {"max_position_embeddings": 8192}
    model, long = load_model(tiny.write_model(tmp_path, **config)), tiny.example("who", "a " * 9000)
    assert len(model.windows(long)[0]) == 512
    assert len(model.windows(long, Windowing(length=8192))[0]) == 8192
    with pytest.raises(InputError, match="takes 8192 tokens"):
        model.windows(long, Windowing(length=8193))
