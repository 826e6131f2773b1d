import pytest

from mrcjax import InputError
from mrcjax.models.families import read_architecture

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
        read_architecture(CONFIG | change)
