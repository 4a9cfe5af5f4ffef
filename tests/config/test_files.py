import pytest
import yaml

from dvcray import InputError
from dvcray.config.files import read_config
from dvcray.config.validation import validate
from dvcray.sweeps.space import Space
from dvcray.training.config import RunConfig


def repeated(first, form, levels=9, times=9):
    """A flow list of anchors, each of which holds the one before several times."""
    items = [f"&a0 {first}"]
    for level in range(1, levels + 1):
        items.append(f"&a{level} " + form % ",".join([f"*a{level - 1}"] * times))
    return f"[{', '.join(items)}]"


ENDLESS = {
    "lists": (repeated("[x,x,x,x,x,x,x,x,x]", "[%s]"), "aliases written out"),
    "empty lists": (repeated("[]", "[%s]"), "aliases written out"),
    "merges": (repeated("{k: v}", "{<<: [%s]}"), "aliases written out"),
    "long text": (repeated("x" * 10_000, "[%s]", 1, 100), "aliases written out"),
    "key": (f"{{? {repeated('[x]', '[%s]')} : 1}}", "aliases written out"),
    "chain": (repeated("[x]", "[%s]", 200, 1), "nested far deeper"),
    "brackets": ("[" * 100 + "]" * 100, "nested far deeper"),
    "dots": ("{" + "a." * 400 + "a: 1}", "nested far deeper"),
    "own list": ("[&a [*a]]", "alias of itself"),
    "own merge": ("{k: &a {<<: *a}}", "alias of itself"),
}


@pytest.fixture
def read(tmp_path):
    def run(text, *overrides):
        (tmp_path / "mine.yaml").write_text(text)
        return read_config(tmp_path / "mine.yaml", overrides)

    return run


@pytest.mark.parametrize("kind", ENDLESS)
def test_a_value_without_a_near_end_is_refused_in_a_file_and_an_override(read, kind):
    value, words = ENDLESS[kind]
    with pytest.raises(InputError, match=f"mine.yaml: .*{words}"):
        read(f"name: {value}")
    with pytest.raises(InputError, match=f"^name.*{words}"):
        read("", f"name={value}")


def test_aliases_are_bounded_in_a_sweep_too(read):
    with pytest.raises(InputError, match="line 3: with its aliases written out"):
        read(f"sweep:\n  space:\n    model.width: {{grid: {ENDLESS['lists'][0]}}}")


def test_files_that_extend_each_other_many_times_over_are_refused(read, tmp_path):
    (tmp_path / "0.yaml").write_text("seed: 1")
    for level in range(1, 30):
        (tmp_path / f"{level}.yaml").write_text(f"extends: [{level - 1}.yaml, {level - 1}.yaml]")
    with pytest.raises(InputError, match=r"mine.yaml: it extends over the limit of 100 files"):
        read("extends: 29.yaml")


def test_a_file_over_the_limit_is_refused_with_its_size(read):
    with pytest.raises(InputError, match="400,000 bytes is over the limit of 256 KiB"):
        read("#" * 400_000)


def test_a_merge_key_shares_values(read):
    text = "extends: small/demo\nmodel:\n  inputs: &d\n    dropout: 0.1\n  caption:\n    <<: *d\n"
    assert validate(RunConfig, read(text), "mine").model.caption.dropout == 0.1
    changed = read(text, "model.caption={<<: {dropout: 0.3}}")["model"]
    assert (changed["inputs"]["dropout"], changed["caption"]["dropout"]) == ("0.1", "0.3")


def test_merge_keys_mean_what_they_mean_to_pyyaml(read):
    text = """
    a: &a {p: a, q: a, deep: {x: a}}
    b: &b {<<: *a, q: b, r: b}
    c: {p: c, <<: [{r: first}, *b], deep: {z: c}}
    d: {"<<": text}
    """
    assert read(text) == yaml.safe_load(text)


def test_dotted_keys_mean_the_same_as_nested_ones(read):
    nested = read("extends: small/demo\nmodel: {width: 64, caption: {dropout: 0.1}}")
    for text, overrides in [
        ("model.width: 64\nmodel.caption.dropout: 0.1", ()),
        ("model.caption: {dropout: 0.1}\nmodel: {width: 64}", ()),
        ("model: {width: 64, caption.dropout: 0.1}", ()),
        ("", ("model={width: 64, caption.dropout: 0.1}",)),
    ]:
        assert read(f"extends: small/demo\n{text}", *overrides) == nested
    assert read("model.width: 64", "model.width=32") == {"model": {"width": "32"}}


def test_a_sweep_takes_merge_keys_and_keeps_its_own_dotted_names(read):
    text = """
    extends: small/demo
    sweep.seeds: [1]
    sweep:
      variants:
        drop-0.1: &base {model.caption.dropout: 0.1}
        longer: {<<: *base, trainer.epochs: 7, model: {inputs.dropout: 0.2}}
      space:
        model.dropout: &values {grid: [0, 0.3]}
        optimizer.weight_decay: {<<: *values, when: {model.dropout: 0.3}}
    """
    space = Space.of(read(text), "mine")
    assert list(space.config.variants) == ["drop-0.1", "longer"]
    assert list(space.config.space) == ["model.dropout", "optimizer.weight_decay"]
    config = space.chain(space.grid[-1]).model
    assert (config.model.caption.dropout, config.model.inputs.dropout) == (0.1, 0.2)
    assert (config.trainer.epochs, config.optimizer.weight_decay) == (7, 0.3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model.width: 1\nmodel: {width: 2}", "'model.width' appears twice"),
        ("model: {<<: text}", "line 1: << takes a mapping"),
        ("model: {<<: *absent}", "undefined alias 'absent'"),
        ("a: &x 1\nb: &x 2", "duplicate anchor 'x'"),
        ("[a]: 1", "a key is a name"),
        ("model: {caption: {'<<': 1}}", "unknown key 'model.caption.<<'"),
        ("trainer: {<epochs>: 1}", "unknown key 'trainer.<epochs>'"),
    ],
)
def test_a_bad_key_or_alias_is_named(read, text, message):
    with pytest.raises(InputError, match=message):
        validate(RunConfig, read(text), "mine")
