import json
import string
import subprocess
import sys

import pytest
import tokenizers
from tokenizers import models, normalizers, pre_tokenizers, processors

from mrcjax import InputError, load_model
from mrcjax.models.model import save_model
from tests import tiny

LETTERS = [*string.ascii_lowercase, "Ġ", "Ġr", "Ġri", "Ġa"]
BYTE_WORDS = ["<s>", "<pad>", "</s>", "<unk>", *LETTERS]


@pytest.fixture
def checkpoint(tmp_path):
    """Writes a folder as another tool would: with those tokenizer's settings, and no record."""

    def write(settings=None, whole=None, **config):
        folder = tiny.write_model(tmp_path / str(len(list(tmp_path.iterdir()))), **config)
        (folder / "mrcjax.json").unlink()
        (folder / "tokenizer_config.json").write_text(json.dumps(settings or {}))
        if whole:
            (folder / "vocab.txt").unlink()
            whole.save(str(folder / "tokenizer.json"))
        return folder

    return write


def word_pieces(pair="[CLS] $A [SEP] $B:1 [SEP]:1", lowercase=True):
    ids = {word: at for at, word in enumerate(tiny.vocabulary())}
    built = tokenizers.Tokenizer(models.WordPiece(ids, unk_token="[UNK]"))
    built.normalizer = normalizers.BertNormalizer(lowercase=lowercase)
    built.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    built.add_special_tokens(tiny.vocabulary()[:5])
    built.post_processor = processors.TemplateProcessing(
        "[CLS] $A [SEP]", pair, [("[CLS]", 2), ("[SEP]", 3)]
    )
    return built


def byte_pairs(pre_tokenizer):
    ids = {word: at for at, word in enumerate(BYTE_WORDS)}
    built = tokenizers.Tokenizer(models.BPE(ids, [("Ġ", "r"), ("Ġr", "i"), ("Ġ", "a")]))
    built.pre_tokenizer = pre_tokenizer
    built.add_special_tokens(BYTE_WORDS[:4])
    built.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    return {"whole": built, "words": ["[UNK]", "[CLS]", "[SEP]", "[PAD]", *LETTERS]}


def saved(model, folder):
    save_model(model, folder / "saved")
    again = load_model(folder / "saved")
    assert again.fingerprint == model.fingerprint
    return again


@pytest.mark.parametrize(
    ("settings", "pair", "config", "marks"),
    [
        ({}, None, {}, True),
        ({}, None, {"model_type": "roberta"}, False),
        ({"tokenizer_class": "BertTokenizerFast"}, None, {"model_type": "roberta"}, True),
        ({"tokenizer_class": "BertTokenizer"}, None, {"type_vocab_size": 1}, False),
        ({"tokenizer_class": "DistilBertTokenizer"}, None, {}, False),
        ({"model_input_names": ["input_ids"]}, None, {}, False),
        ({"tokenizer_class": "TokenizersBackend"}, "[CLS] $A [SEP] $B:1 [SEP]:1", {}, False),
        ({"tokenizer_class": "PreTrainedTokenizerFast"}, "[CLS] $A [SEP] $B:1 [SEP]:1", {}, True),
        ({}, "[CLS] $A [SEP] [SEP] $B [SEP]", {}, False),
    ],
)
def test_segment_ids_follow_the_tokenizer(checkpoint, tmp_path, settings, pair, config, marks):
    model = load_model(checkpoint(settings, pair and word_pieces(pair), **config))
    assert model.network.shape.marks_segments == marks
    saved(model, tmp_path)
    (tmp_path / "saved/mrcjax.json").unlink()
    assert load_model(tmp_path / "saved").fingerprint == model.fingerprint


def test_segment_ids_can_be_overruled_and_are_then_kept(checkpoint, tmp_path):
    folder = checkpoint({}, word_pieces("[CLS]:1 $A [SEP] $B:1 [SEP]"))
    with pytest.raises(InputError, match="other segment ids"):
        load_model(folder)
    on, off = (saved(load_model(folder, segment_ids=each), tmp_path) for each in (True, False))
    assert (on.network.shape.marks_segments, off.network.shape.marks_segments) == (True, False)
    assert on.fingerprint != off.fingerprint
    with pytest.raises(InputError, match="no vector for a second segment"):
        load_model(checkpoint(type_vocab_size=1), segment_ids=True)


def test_the_files_form_does_not_change_the_fingerprint(checkpoint, tiny_model):
    settings = {"tokenizer_class": "BertTokenizer", "do_lower_case": True}
    for folder in (checkpoint(settings), checkpoint(settings, word_pieces(lowercase=False))):
        assert load_model(folder).fingerprint == tiny_model.fingerprint


def test_a_special_token_stays_whole_and_changes_the_fingerprint(checkpoint, tmp_path):
    words = [*tiny.vocabulary(), "[Q]"]
    model = load_model(checkpoint({"additional_special_tokens": ["[Q]"]}, words=words))
    assert saved(model, tmp_path).tokenizer("a [Q]").names == ["a", "[Q]"]
    assert model.fingerprint != load_model(checkpoint(words=words)).fingerprint


def test_a_setting_overrules_the_file_and_changes_the_fingerprint(checkpoint):
    files = byte_pairs(pre_tokenizers.ByteLevel(add_prefix_space=False))
    on, off = (
        load_model(checkpoint({"add_prefix_space": each}, **files, model_type="roberta"))
        for each in (True, False)
    )
    assert (on.tokenizer("ri").names, off.tokenizer("ri").names) == (["Ġri"], ["r", "i"])
    assert on.fingerprint != off.fingerprint


@pytest.mark.parametrize("splits_first", [False, True])
def test_offsets_hold_every_letter_and_no_space(checkpoint, splits_first):
    steps = [pre_tokenizers.Whitespace()] * splits_first + [pre_tokenizers.ByteLevel()]
    model = load_model(checkpoint(**byte_pairs(pre_tokenizers.Sequence(steps))))
    text = "b rim a"
    assert [text[a:b] for a, b in model.tokenizer(text).offsets] == ["", "b", "ri", "m", "a"]
    assert bool(model.departures) == splits_first


@pytest.mark.parametrize(
    "settings",
    [
        {"tokenizer_class": "BertJapaneseTokenizer", "word_tokenizer_type": "mecab"},
        {"tokenizer_class": "MadeUpTokenizer"},
        {"tokenizer_class": "RobertaTokenizer"},
        {"tokenizer_class": "BertTokenizer", "auto_map": {"AutoTokenizer": ["mine.Mine", None]}},
    ],
)
def test_a_tokenizer_that_we_cannot_reproduce_is_refused_by_name(checkpoint, settings):
    with pytest.raises(InputError, match=settings["tokenizer_class"]):
        load_model(checkpoint(settings))


def test_alberts_sentencepiece_file_alone_is_refused(checkpoint):
    folder = checkpoint({"tokenizer_class": "AlbertTokenizer"})
    (folder / "vocab.txt").rename(folder / "spiece.model")
    with pytest.raises(InputError, match=r"Add the tokenizer\.json"):
        load_model(folder)


@pytest.mark.parametrize(
    "settings",
    [
        {"tokenizer_class": "MadeUpTokenizer"},
        {"tokenizer_class": "DistilBertTokenizer"},
        {"additional_special_tokens": ["[Q]"]},
    ],
)
def test_a_model_that_version_0_1_trained_keeps_its_input(checkpoint, tmp_path, settings):
    words = [*tiny.vocabulary(), "[Q]"]
    folder = checkpoint(settings, words=words)
    (folder / "mrcjax.json").write_text(tiny.OLD_RECORD)
    model = saved(load_model(folder), tmp_path)
    assert model.tokenizer("[Q]").names == ["[", "q", "]"]
    assert model.fingerprint == load_model(checkpoint(words=words)).fingerprint


def test_a_vocabulary_with_many_capitals_is_taken_to_be_cased(checkpoint):
    folder = checkpoint()
    vocabulary = (folder / "vocab.txt").read_text()
    (folder / "vocab.txt").write_text(vocabulary.replace("[MASK]", "ℝ"))
    assert load_model(folder).tokenizer("The").names == ["the"]
    cased = vocabulary.replace("\nt", "\nT").replace("[MASK]", "the")
    (folder / "vocab.txt").write_text(cased, "utf-8-sig", newline="\r\n")
    assert load_model(folder).tokenizer("The [PAD]").names == ["The", "[PAD]"]
    (folder / "tokenizer_config.json").write_text('{"do_lower_case": true}')
    assert load_model(folder).tokenizer("The").names == ["the"]


@pytest.mark.parametrize("settings", [{}, {"strip_accents": None}])
def test_a_cased_file_stays_cased_where_no_setting_says(checkpoint, settings):
    model = load_model(checkpoint(settings, word_pieces(lowercase=False)))
    assert model.tokenizer("The").names == ["[UNK]"]


def test_a_saved_tokenizer_that_truncates_loses_no_text(checkpoint):
    whole = word_pieces()
    whole.enable_truncation(8)
    assert len(load_model(checkpoint({}, whole)).tokenizer("a " * 50)) == 50


def test_a_padded_table_is_normal_but_a_vocabulary_cut_short_is_not(checkpoint):
    folder = checkpoint(vocab_size=-(-len(tiny.vocabulary()) // 128) * 128)
    assert len(load_model(folder).tokenizer.vocabulary) == len(tiny.vocabulary())
    (folder / "vocab.txt").write_text("\n".join(tiny.vocabulary()[: len(tiny.vocabulary()) // 2]))
    with pytest.raises(InputError, match="cut short"):
        load_model(folder)


@pytest.mark.slow
def test_loading_prints_nothing_and_needs_no_pytorch(tiny_folder):
    program = "import sys, mrcjax; sys.modules['torch'] = None; mrcjax.load_model(sys.argv[1])"
    done = subprocess.run(
        [sys.executable, "-c", program, tiny_folder], capture_output=True, text=True, check=False
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
