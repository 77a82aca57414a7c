"""Arguments and experiment files reach `RunConfig` unchanged."""

from pathlib import Path

import numpy as np
import pytest
import yaml

from rfesvm.app.cli.parser import CommandParser
from rfesvm.app.config.composition import compose_config, initialize_hydra, load_run_config
from rfesvm.app.config.formatting import format_run_name
from rfesvm.app.config.launcher import open_launcher
from rfesvm.app.config.overrides import parse_command
from rfesvm.app.config.text import parse_mapping, quote_value, split_commas
from rfesvm.errors import InputError
from rfesvm.settings.declaration import Constraint, Declaration
from rfesvm.settings.evaluation import BASELINE_NAMES
from rfesvm.settings.keys import flatten_settings, nest_settings
from rfesvm.settings.run_config import RunConfig
from rfesvm.settings.schema import SETTINGS

NAMES = [
    "<b>x</b>",
    "=A1+1",
    r"$\frac{a$",
    "${x}",
    r"\${x}",
    "[/red]",
    "体积 (mm³)",
    "2024",
    "it's",
]
PATHS = ["数据.csv", "f (1) [b].csv", "a=b.csv", "C=1", "a,b.csv", "2024", "${x}.csv", "null"]


def expand_sweep(*arguments):
    with open_launcher(parse_command(arguments, is_sweep=True)) as launcher:
        return launcher.configs


@pytest.mark.parametrize("path", PATHS)
def test_path_with_special_characters_is_verbatim(resolve_settings, path):
    Path(path).touch()
    assert resolve_settings(path)["data"]["path"] == path
    assert resolve_settings(f"data.path={path}")["data"]["path"] == path
    assert [config.data.path for config in expand_sweep(path)] == [path]


@pytest.mark.parametrize("name", NAMES)
def test_name_with_special_characters_is_verbatim(resolve_settings, name):
    settings = resolve_settings(f"data.label={name}", f"data.keep=[{name},b]", f"output_dir={name}")
    assert settings["data"]["label"] == settings["output_dir"] == name
    assert settings["data"]["keep"] == [name, "b"]


def test_quote_value_random_text_survives_hydra():
    rng = np.random.default_rng(0)
    pieces = ["\\", "${", "}", "'", '"', "$", " ", ",", "a", "é", "\n", "[", ":"]
    texts = ["".join(rng.choice(pieces, rng.integers(1, 8))) for _ in range(300)]
    with initialize_hydra(parse_command([])):
        config = compose_config([f"data.keep={quote_value(texts)}"])
    assert list(config.data.keep) == texts


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("age, site", ["age", "site"]),
        ("size (cm, left),b", ["size (cm, left)", "b"]),
        ("'a,b',c", ["'a,b'", "c"]),
        ("Crohn's,Graves'", ["Crohn's", "Graves'"]),
        ("a (,b", ["a (", "b"]),
        ("", []),
    ],
)
def test_split_commas_skips_quotes_and_brackets(typed, expected):
    assert split_commas(typed) == expected


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("{True:0,False:1}", {"True": "0", "False": "1"}),
        ("{ 01: stage I , 是:Crohn's}", {"01": "stage I", "是": "Crohn's"}),
        ("{'a,b':'c,d','1:10':'1:1',t:0:early}", {"a,b": "c,d", "1:10": "1:1", "t:0": "early"}),
        ({True: 0}, {"True": "0"}),
    ],
)
def test_parse_mapping_keeps_names_as_text(typed, expected):
    assert parse_mapping("data.class_map", typed) == expected


@pytest.mark.parametrize("typed", ["{a}", "{a:}", "{a:1,a:2}"])
def test_parse_mapping_invalid_item_raises(typed):
    with pytest.raises(InputError, match=r"data\.class_map must be"):
        parse_mapping("data.class_map", typed)


@pytest.mark.parametrize("typed", ["年龄,b", "[年龄,b]", "[ '年龄', \"b\" ]"])
def test_sweep_single_column_list_is_one_job(typed):
    (config,) = expand_sweep(f"data.exclude={typed}")
    assert config.data.exclude == ("年龄", "b")


def test_sweep_over_lists_and_text_gives_each_combination():
    configs = expand_sweep("data.exclude=[a,b],[]", "class_weight=null,{是:2,否:1}")
    assert [(config.data.exclude, config.search.class_weight) for config in configs] == [
        (("a", "b"), None),
        (("a", "b"), {"是": 2, "否": 1}),
        ((), None),
        ((), {"是": 2, "否": 1}),
    ]


def test_class_map_and_join_survive_hydra_and_the_stored_config(resolve_settings):
    typed = resolve_settings("data.class_map={True:0,是:${x}}", "data.join=[a (1).csv,'b,c.tsv']")
    assert typed["data"]["class_map"] == {"True": "0", "是": "${x}"}
    assert typed["data"]["join"] == ["a (1).csv", "b,c.tsv"]
    Path("nested.yaml").write_text(yaml.safe_dump(typed))
    assert resolve_settings("experiment=nested.yaml") == typed
    Path("dotted.yaml").write_text("data.class_map: {1: ill, 0: well}")
    for arguments, expected in (
        ([], {"1": "ill", "0": "well"}),
        (["data.class_map={a:b}"], {"a": "b"}),
    ):
        assert (
            resolve_settings("experiment=dotted.yaml", *arguments)["data"]["class_map"] == expected
        )
    configs = expand_sweep("data.class_map={1:a,2:b},{1:a,2:a}")
    assert [config.data.class_map["2"] for config in configs] == ["b", "a"]


def test_sweep_over_gamma_runs_linear_kernel_once():
    configs = expand_sweep("kernel=linear,rbf", "kernel.gamma=0.1,1")
    assert [config.to_dict()["kernel"] for config in configs] == [
        {"name": "linear"},
        {"name": "rbf", "gamma": 0.1},
        {"name": "rbf", "gamma": 1},
    ]


def test_typed_setting_overrides_experiment(resolve_settings):
    Path("custom.yaml").write_text("kernel: {name: poly, gamma: 1e-3}\ncv: kfold\nC: 5\n")
    settings = resolve_settings("experiment=custom.yaml", "kernel=rbf", "C=2")
    assert settings["kernel"] == {"name": "rbf", "gamma": 0.001}
    assert (settings["cv"]["name"], settings["C"]) == ("kfold", 2)
    assert [config.search.C for config in expand_sweep("experiment=grid", "C=7")] == [7, 7, 7]


@pytest.mark.parametrize("is_typed", [False, True])
def test_uri_with_password_reaches_the_run(monkeypatch, is_typed):
    monkeypatch.setenv("RFESVM_TRACKING_URI", "")  # so that the variable is removed afterwards
    stored, typed = (f"postgresql://me:{name}${{x}}@127.0.0.1/db" for name in ("stored", "typed"))
    Path("custom.yaml").write_text(yaml.safe_dump({"tracking": {"uri": stored}}))
    arguments = ["experiment=custom.yaml", *[f"tracking.uri={typed}"] * is_typed]
    config = load_run_config(parse_command(arguments))
    assert config.tracking.uri == (typed if is_typed else stored)


def test_config_directory_adds_choices_and_experiments(resolve_settings):
    contents = {
        "kernel/wide": "name: poly\ngamma: 0.01",
        "evaluation/short": "name: thorough\nfolds: 3",
        "data/trial": "defaults: [file, _self_]\nlabel: outcome",
        "experiment/soft": "C: 0.1",
    }
    for name, content in contents.items():
        path = Path("custom", f"{name}.yaml")
        path.parent.mkdir(parents=True)
        path.write_text(content)
    choices = [name.replace("/", "=") for name in contents]
    settings = resolve_settings("--config-dir", "custom", *choices)
    assert settings["kernel"] == {"name": "poly", "gamma": 0.01, "degree": 3, "coef0": 1.0}
    assert (settings["evaluation"]["folds"], settings["evaluation"]["permutations"]) == (3, 99)
    assert (settings["data"]["label"], settings["C"]) == ("outcome", 0.1)


def test_thorough_evaluation_runs_every_baseline(resolve_settings):
    baselines = resolve_settings("evaluation=thorough")["evaluation"]["baselines"]
    assert baselines == list(BASELINE_NAMES)


@pytest.mark.parametrize(
    "arguments", ["", "kernel=poly cv=kfold backend=sklearn", "evaluation=none strategy=backward"]
)
def test_run_config_survives_its_stored_form(arguments):
    config = load_run_config(parse_command(arguments.split()))
    settings = config.to_dict()
    assert RunConfig.from_dict(settings) == config
    assert nest_settings(flatten_settings(settings)) == settings


def test_declared_setting_reaches_help_cfg_and_validation(run_command, monkeypatch):
    # `seed` stands in for a new field: its declaration is all that the command knows about it.
    declaration = Declaration(Constraint(lambda value: value % 2 == 1, "odd"), "An odd number.")
    setting = SETTINGS["seed"]._replace(key="odd", default=7, declaration=declaration)
    monkeypatch.delitem(SETTINGS, "seed")
    monkeypatch.setitem(SETTINGS, "odd", setting)
    assert "odd=7 An odd number." in " ".join(run_command("--help").stdout.split())
    assert "\nodd: 7\n" in run_command("--cfg").stdout
    assert run_command("--cfg", "odd=2").stderr == "rfesvm: odd must be odd; got 2.\n"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("", "example"),
        ("a.csv experiment=matlab C=2", "matlab C=2 a"),
        ("a.csv data.label=DX kernel=rbf kernel.gamma=0.1 n_jobs=1", "rbf gamma=0.1 a label=DX"),
        ("a.csv data.confounds=age evaluation=none", "confounds=age evaluation=none a"),
        (f"a.csv C=10 data.label={'x' * 40}", "C=10 a"),
        ("a.csv data.exclude=[alcohol,malic_acid,ash] C=[1,10]", "exclude=[alcohol,+2] C=[1,10] a"),
        ("a.csv data.confounds=[age,sex]", "confounds=[age,sex] a"),
    ],
)
def test_run_name_leads_with_what_differs(arguments, expected):
    command = parse_command(arguments.split())
    assert format_run_name(load_run_config(command), command) == expected


def test_subcommand_parser_takes_keys_among_positionals():
    parser = CommandParser(prog="rfesvm example")
    parser.add_argument("paths", nargs="*")
    parser.add_key("port", type=int)
    parser.add_section("data", ["label", "exclude", "transpose"])
    arguments = [
        "a",
        "port=80",
        "data.label=3",
        "b",
        "data.exclude=x,y",
        "data.transpose=true",
    ]
    parsed = parser.parse_command_line(arguments)
    assert (parsed.paths, parsed.port) == (["a", "b"], 80)
    assert parsed.data_settings == {"label": "3", "exclude": ["x", "y"], "transpose": True}
    with pytest.raises(InputError, match=r"data\.transpose must be true or false"):
        parser.parse_command_line(["data.transpose=maybe"])
    with pytest.raises(InputError, match=r"data\.keep.*Its keys are data\.label"):
        parser.parse_command_line(["data.keep=x"])


def test_manual_lists_every_setting(pytestconfig):
    manual = (pytestconfig.rootpath / "docs" / "command.md").read_text(encoding="utf-8")
    expected = [setting.entry_prefix or f"{key}`" for key, setting in SETTINGS.items()]
    assert [key for key in expected if f"`{key}" not in manual] == []


@pytest.mark.parametrize("column", ["site", "Body site", "部位", "a.b", "2024", "${x}", "_utf8_61"])
def test_where_column_is_verbatim_in_arguments_and_files(resolve_settings, column):
    typed = resolve_settings(f"data.where.{column}=[left lung,01]", "data.where.sex=F")
    assert typed["data"]["where"] == {column: ["left lung", "01"], "sex": ["F"]}
    Path("nested.yaml").write_text(yaml.safe_dump(typed))
    Path("dotted.yaml").write_text(yaml.safe_dump({f"data.where.{column}": "old"}))
    assert resolve_settings("experiment=nested.yaml") == typed
    overridden = resolve_settings("experiment=dotted.yaml", f"data.where.{column}=new")
    assert overridden["data"]["where"] == {column: ["new"]}


@pytest.mark.parametrize(
    "pattern", [r"^(P\d{1,3})_", r"^([^,]+),\d+$", r"\((\w+)\) ${2}", "(对照|病例)"]
)
def test_extract_pattern_is_verbatim_in_a_sweep(pattern):
    configs = expand_sweep(f"data.extract.groups={pattern}", "C=1,2")
    assert [config.data.extract for config in configs] == [{"groups": pattern}] * 2


@pytest.mark.parametrize(
    ("argument", "field", "expected"),
    [
        ("data.where.A b=x y,[1,2]", "where", [{"A b": ["x y"]}, {"A b": ["1", "2"]}]),
        ("data.where.site=A,null", "where", [{"site": ["A"]}, None]),
        (r"data.extract.label=^(\d),^(\w)", "extract", [{"label": r"^(\d)"}, {"label": r"^(\w)"}]),
        ("data.classes=[a,b],[a,c]", "classes", [("a", "b"), ("a", "c")]),
        ("data.missing=-999,n.d.", "missing", [("-999", "n.d.")]),
        ("data.censored=<LOD", "censored", [("<LOD",)]),
    ],
)
def test_sweep_over_row_and_cell_settings(argument, field, expected):
    assert [getattr(config.data, field) for config in expand_sweep(argument)] == expected
