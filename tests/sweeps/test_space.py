import pytest

from dvcray import InputError
from dvcray.config.files import read_config
from dvcray.sweeps.space import Space


def space(*overrides, config="small/pdvc"):
    return Space.of(read_config(config, overrides), config)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ("model.widht: {grid: [64]}", "unknown key 'model.widht' .did you mean 'model.width'"),
        ("model.dropout: {uniform: [0.3, 0.3]}", "the range from 0.3 to 0.3 is empty"),
        ("model.dropout: {uniform: [0.5, 1.5]}", "model.dropout: .*less than or equal to 1"),
        ("model.dropout: {log_uniform: [0, 1]}", "must begin above 0"),
        ("model.dropout: {choice: []}", "the list of values is empty"),
        ("model.dropout: {choice: [0.1, 0.1]}", "listed twice"),
        ("model.dropout: {grid: [0], choice: [1]}", "exactly one of"),
        ("model.dropout: {unifrom: [0, 1]}", "unknown key .*unifrom"),
        ("model.dropout: [0.1, 0.2]", r"model.dropout: put the list in \{grid"),
        ("model.dropout: {grid: [1e-1, 0.1]}", "1e-1 and 0.1 are the same"),
        ("variant: {grid: [a, b]}", "list them under sweep.variants"),
        ("model.caption.head: {grid: [light, heavy]}", "'heavy'"),
        ("model.width: {choice: [64, 100]}", "multiple of num_heads"),
        ("trainer.workers: {grid: [1, 99]}", "99 workers cannot share a batch"),
        ("seed: {grid: [1, 2]}", "list seeds under sweep.seeds"),
        ("data.val: {grid: [a, b]}", "cannot be ranked together"),
        ("tuner.model.loss: {grid: [cosine]}", "applies to no trial; give tuner: "),
        ("model.dropout: {grid: [0], when: {model.width: 64}}", "depends on model.width"),
        (
            "model.width: {grid: [64]}, model.dropout: {grid: [0], when: {model.width: 32}}",
            "`when` must list some of 64",
        ),
        ("", "nothing to compare"),
    ],
)
def test_a_bad_space_is_refused(entries, message):
    with pytest.raises(InputError, match=message):
        space(f"sweep.space={{{entries}}}")


def test_a_huge_grid_is_refused_before_it_is_built():
    values = list(range(1, 200))
    keys = ("trainer.epochs", "trainer.batch_size", "model.max_count", "model.max_events")
    with pytest.raises(InputError, match="the grid has 1,568,239,201 points"):
        space(*(f"sweep.space.{key}={{grid: {values}}}" for key in keys))


def test_an_unknown_score_is_refused():
    with pytest.raises(InputError, match=r"sweep\.rank_by: 'cidre' is not one of"):
        space("sweep.rank_by=cidre", config="small/sweep-losses")


def test_overrides_add_replace_and_remove_keys():
    changed = space(
        "sweep.space.model.dropout={uniform: [0, 0.3]}",
        "sweep.space.model.loss_weights.giou={grid: [1, 2]}",
        "sweep.space.model.loss_weights.focal=null",
        config="small/sweep-losses",
    )
    assert {key: each.examples for key, each in changed.dimensions.items()} == {
        "model.loss_weights.giou": ("1", "2"),
        "model.loss_weights.counter": (0.125, 4),
        "model.dropout": (0, 0.3),
    }


def test_a_tuner_follows_its_captioner_in_data_and_seed():
    chains = space("data.features=/table", "data.test=/test.json", config="small/sweep-tuners")
    chain = chains.chain({"tuner.model.architecture": "conv2"}, seed=5)
    assert (chain.tuner.seed, chain.tuner.data.features) == (5, "/table")
    assert (chain.tuner.model.architecture, chain.tuner.data.test) == ("conv2", ())


def test_concurrency_is_no_part_of_a_sweeps_identity():
    plain, limited, longer = (
        space(*overrides, config="small/sweep-losses").identity()
        for overrides in ([], ["sweep.concurrency=1"], ["trainer.epochs=9"])
    )
    assert plain == limited != longer


def test_a_variant_may_be_nested_but_not_over_a_fixed_key():
    chain = space("sweep.variants.a.trainer.epochs=3").chain({"variant": "a"})
    assert chain.model.trainer.epochs == 3
    with pytest.raises(InputError, match=r"trainer\.device cannot be swept"):
        space("sweep.variants.a.trainer.device=cpu")
    with pytest.raises(InputError, match="give tuner: "):
        space("sweep.variants.a={tuner.model.architecture: linear}")


def test_a_tuner_extends_a_file_beside_the_sweep(tmp_path):
    (tmp_path / "own.yaml").write_text("{extends: small/tuner, model: {kernel_size: 9}}")
    (tmp_path / "sweep.yaml").write_text("{tuner: {extends: own.yaml}, sweep: {seeds: [1, 2]}}")
    assert space(config=tmp_path / "sweep.yaml").probes[0].tuner.model.kernel_size == 9
