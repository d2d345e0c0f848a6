"""The `rlfb` command. Each verb imports what it needs, so that help and listings start at once."""

import argparse
import io
import json
import os
import sys
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import rlfb
from rlfb.errors import ConfigError, RlfbError
from rlfb.imports import importing

FAILED, REFUSED, INTERRUPTED = 1, 2, 130

_TRAIN_HELP = """\
examples:
  rlfb train env=minerl_findcave reward=preference
  rlfb train env=gym env.id=Pendulum-v1 reward=preference reward.n_queries=200
  rlfb train -m env=gym env.id=CartPole-v1 algo=ppo,dqn seed=0,1,2
  rlfb train -m experiment=navigation condition=BL search=default hydra.sweeper.n_trials=40
  rlfb train resume=outputs/RUN

groups:       env, algo, reward, hyperparams, experiment, search (`rlfb list` shows the choices)
common keys:  seed, total_timesteps, n_envs, device, wandb.mode, hydra.run.dir, plugins
`--cfg job` prints every key of a configuration with its value."""

_FIT_HELP = """\
examples:
  rlfb fit-reward outputs/RUN --out model reward.epochs=50
  rlfb fit-reward STUDY_DATASET --out models --compare AUTHORS_MODELS
  rlfb fit-reward outputs/RUN search=default hydra.sweeper.n_trials=40

common keys:  folds, seed, hyperparams=original, reward.epochs, reward.hidden_sizes, reward.net"""


def _train(arguments: argparse.Namespace) -> int:
    with importing():
        from rlfb.training import launch

        if not arguments.multirun:  # a sweep starts its fork server first
            import rlfb.training.run  # noqa: F401

    if arguments.cfg:
        import yaml

        config = launch.resolve(arguments.overrides, arguments.config_dir).config
        print(yaml.safe_dump(config.model_dump(mode="json"), sort_keys=False), end="")
    elif arguments.multirun:
        from rlfb.sweeps.command import sweep

        sweep(arguments.overrides, arguments.config_dir)
    elif launch.train(arguments.overrides, arguments.config_dir, sidecar=True).status == "interrupted":
        return INTERRUPTED
    return 0


def _list(arguments: argparse.Namespace) -> int:
    from rlfb import registry
    from rlfb.config.completion import choice_files
    from rlfb.errors import suggest

    registry.load_plugins(arguments.plugins)
    groups = {
        kind: {name: c.summary for name, c in components.items()} for kind, components in registry.COMPONENTS.items()
    }
    for group, files in choice_files(arguments.config_dir).items():
        for name, path in files.items():
            lines = path.read_text("utf-8-sig").splitlines()
            comments = [line[2:] for line in lines if line.startswith("# ") and "@package" not in line]
            groups.setdefault(group, {}).setdefault(name, "".join(comments[:1]))
    if arguments.kind and arguments.kind not in groups:
        raise ConfigError(f"There is no kind called {arguments.kind!r}. {suggest(arguments.kind, groups)}")
    for kind in [arguments.kind] if arguments.kind else groups:
        print(kind, *(f"  {name:24}{summary}".rstrip() for name, summary in groups[kind].items()), sep="\n")
    return 0


def _eval(arguments: argparse.Namespace) -> int:
    with importing():
        from rlfb.training.stored import StoredRun

    run = StoredRun(arguments.run, arguments.checkpoint, arguments.trust, arguments.seed)
    if run.task.notice:
        print(run.task.notice, file=sys.stderr)
    if arguments.watch:
        run.watch(arguments.episodes or 5)
    else:
        print(json.dumps({"env_steps": run.checkpoint["env_steps"], **run.evaluate(arguments.episodes)}, indent=2))
    return 0


def _record(arguments: argparse.Namespace) -> int:
    with importing():
        from rlfb.training.stored import StoredRun

    if arguments.out and arguments.out.suffix.lower() != ".mp4":
        raise ConfigError(f"--out {arguments.out} must end in .mp4.")
    if arguments.demonstrations and arguments.demonstrations.exists():
        raise ConfigError(f"{arguments.demonstrations} exists already. Choose another name, or delete it.")
    run = StoredRun(arguments.run, arguments.checkpoint, arguments.trust, arguments.seed)
    if arguments.demonstrations:
        print(run.demonstrate(arguments.demonstrations, arguments.episodes or 10))
        return 0
    path = arguments.out or run.folder.videos / f"{arguments.checkpoint}_seed{run.config.eval.seed}.mp4"
    run.record(path, arguments.episodes)
    print(path)
    return 0


def _export(arguments: argparse.Namespace) -> int:
    from rlfb.training.export import export_vpt

    print(*export_vpt(arguments.run, arguments.checkpoint, arguments.out), sep="\n")
    return 0


def _doctor(arguments: argparse.Namespace) -> int:
    from rlfb.envs.minecraft.game.doctor import doctor

    return 0 if doctor(arguments.overrides) else FAILED


def _report(arguments: argparse.Namespace) -> int:
    from rlfb import registry
    from rlfb.reports.command import report

    registry.load_plugins(arguments.plugins)
    report(arguments.folders, arguments.out, _listed(arguments.by), arguments.baseline, arguments.wandb)
    return 0


def _fit_reward(arguments: argparse.Namespace) -> int:
    from rlfb.sweeps.command import asks_for_search, search_fit

    with importing():
        from rlfb.training.fit_reward import fit_reward

    is_override = {word: "=" in word and not Path(word).exists() for word in arguments.overrides}
    sources = [Path(word) for word in is_override if not is_override[word]]
    overrides = [word for word in is_override if is_override[word]]
    if not asks_for_search(overrides):
        fit_reward(sources, overrides, arguments.out, arguments.compare)
    elif arguments.compare:
        raise ConfigError("--compare cannot be used in a search. Add it to the command that the search ends with.")
    else:
        search_fit(sources, overrides, arguments.out)
    return 0


def _label(arguments: argparse.Namespace) -> int:
    from rlfb.labelling.command import label

    label(arguments.folders, arguments.out, arguments.pairs, arguments.host, arguments.port, arguments.trust)
    return 0


def _study(arguments: argparse.Namespace) -> int:
    from rlfb.labelling.command import study

    conditions, sizes = _listed(arguments.conditions), (arguments.pairs, arguments.practice)
    study(arguments.folders, arguments.out, conditions, arguments.instruction, sizes, arguments.seed, arguments.trust)
    return 0


def _labels(arguments: argparse.Namespace) -> int:
    from rlfb.data.label_files import export_labels, import_labels
    from rlfb.data.labels import LabelStore, store_path

    with closing(LabelStore(store_path(arguments.folder))) as store:
        if arguments.action == "export":
            print(f"{export_labels(store, arguments.file)} labels are in {arguments.file}.")
        else:
            print("{} new, {} changed, {} unchanged.".format(*import_labels(store, arguments.file, arguments.replace)))
    return 0


def _argcomplete() -> Any:
    try:
        return import_module("argcomplete")
    except ImportError as error:
        raise RlfbError("Shell completion needs a package: pip install argcomplete") from error


def _completion(arguments: argparse.Namespace) -> int:
    print(_argcomplete().shellcode(["rlfb"], shell=arguments.shell))
    return 0


def _complete_override(prefix: str, parsed_args: argparse.Namespace, **_: Any) -> list[str]:
    from rlfb.config.completion import completions

    return completions(prefix, parsed_args.overrides or [], parsed_args.config_dir)


def _listed(words: Sequence[str]) -> list[str]:
    return [item.strip() for word in words for item in word.split(",") if item.strip()]


def _count(text: str, least: int = 1) -> int:
    if not text.isdecimal() or int(text) < least:
        raise argparse.ArgumentTypeError(f"{text!r} should be a whole number, at least {least}")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("rlfb", description=rlfb.__doc__)
    parser.add_argument("--version", action="version", version=f"rlfb {rlfb.__version__}")
    verbs = parser.add_subparsers(required=True, metavar="COMMAND")

    train = verbs.add_parser(
        "train", help="train an agent", epilog=_TRAIN_HELP, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    train.set_defaults(verb=_train)
    overrides: Any = train.add_argument("overrides", nargs="*", metavar="key=value", help="Hydra overrides")
    overrides.completer = _complete_override
    train.add_argument(
        "-m", "--multirun", action="store_true", help="run a job per combination of a,b,c values, or a search"
    )
    train.add_argument("-c", "--cfg", choices=["job"], help="print the resolved configuration, and do not train")

    listing = verbs.add_parser("list", help="show what is registered")
    listing.set_defaults(verb=_list)
    listing.add_argument("kind", nargs="?", help="only this kind, such as env or teacher")
    for verb in (train, listing):
        verb.add_argument("-cd", "--config-dir", metavar="DIR", help="a folder with config groups of your own")

    evaluate = verbs.add_parser("eval", help="evaluate a run's policy")
    evaluate.set_defaults(verb=_eval)
    evaluate.add_argument("--watch", action="store_true", help="show the episodes in a window instead")
    record = verbs.add_parser("record", help="film a run's policy, or record it as demonstrations")
    record.set_defaults(verb=_record)
    target = record.add_mutually_exclusive_group()
    target.add_argument("--out", type=Path, metavar="FILE.mp4", help="default: in the run's videos folder")
    target.add_argument(
        "--demonstrations",
        type=Path,
        metavar="PATH",
        help="save 10 episodes instead, as a folder that imitation and Minari read too, or as imitation's .npz",
    )
    export = verbs.add_parser("export", help="write a VPT policy as files for OpenAI's own code")
    export.set_defaults(verb=_export)
    export.add_argument("--out", type=Path, metavar="FILE.weights", help="default: in the run's export folder")
    for verb in (evaluate, record, export):
        verb.add_argument("run", metavar="RUN", help="a run folder")
        verb.add_argument("--checkpoint", default="latest", help="latest (default), best, initial or step_N")
    for verb in (evaluate, record):
        verb.add_argument("--episodes", type=_count, metavar="N")
        verb.add_argument("--seed", type=int, help="other start states than the run's eval.seed gives")

    doctor = verbs.add_parser("doctor", help="check what real Minecraft needs")
    doctor.set_defaults(verb=_doctor)
    doctor.add_argument("overrides", nargs="*", metavar="key=value", help="env.python, algo.model and algo.weights")

    label = verbs.add_parser("label", help="label a run's or a study's pairs in a browser, or rank several runs")
    label.set_defaults(verb=_label)
    label.add_argument("folders", nargs="+", type=Path, metavar="DIR", help="a run or a study; or runs to rank")
    label.add_argument("--host", default="127.0.0.1", help="any address but loopback gets a token")
    label.add_argument("--port", type=int, default=0, help="default: a free one")
    label.add_argument(
        "--pairs", type=_count, metavar="N", help="of a ranking; default: 20 for two runs, else 20 a run"
    )
    label.add_argument("--out", type=Path, metavar="DIR", help="of a ranking; default: in the first run's folder")

    study = verbs.add_parser("study", help="build a fixed set of pairs, for comparing interfaces")
    study.set_defaults(verb=_study)
    study.add_argument("folders", nargs="+", type=Path, metavar="RUN", help="two or more, whose policies play")
    study.add_argument("--out", type=Path, metavar="DIR", required=True)
    study.add_argument(
        "--conditions",
        action="append",
        default=[],
        metavar="NAME=VIEW,...",
        help="NAME alone is for another front end; default: one for each of the env's views",
    )
    study.add_argument("--pairs", type=_count, default=24, metavar="N", help="default: 24")
    study.add_argument("--practice", type=partial(_count, least=0), default=2, metavar="N", help="default: 2")
    study.add_argument("--instruction", metavar="TEXT", help="default: the env's")
    study.add_argument("--seed", type=partial(_count, least=0), default=0)
    for verb in (evaluate, record, label, study):
        verb.add_argument("--trust", action="store_true", help="let someone else's run import the code that it names")

    files = verbs.add_parser("labels", help="export or import labels")
    files.set_defaults(verb=_labels)
    files.add_argument("action", choices=["export", "import"])
    files.add_argument("folder", type=Path, metavar="DIR", help="a run, a study, a ranking or a label store")
    files.add_argument("file", type=Path, metavar="FILE", help=".csv or .jsonl")
    files.add_argument("--replace", action="store_true", help="let an import change stored answers")

    report = verbs.add_parser("report", help="compare runs, in a web page and CSV files")
    report.set_defaults(verb=_report)
    report.add_argument("folders", nargs="+", type=Path, metavar="DIR", help="runs, sweeps, or folders of them")
    report.add_argument("--out", type=Path, metavar="DIR", help="default: report, in the first folder")
    report.add_argument(
        "--by", action="append", default=[], metavar="KEY,...", help="default: condition, and whatever else differs"
    )
    report.add_argument("--baseline", metavar="GROUP", help="what the others are to improve on")
    report.add_argument("--wandb", action="store_true", help="also save it as a W&B report")
    for verb in (listing, report):
        verb.add_argument("--plugins", nargs="+", default=[], metavar="FILE", help="load these first")

    fit = verbs.add_parser(
        "fit-reward",
        help="fit a reward model to stored comparisons",
        epilog=_FIT_HELP,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    fit.set_defaults(verb=_fit_reward)
    fit.add_argument(
        "overrides", nargs="+", metavar="SOURCE | key=value", help="run folders, label stores or the study's dataset"
    )
    fit.add_argument("--out", type=Path, metavar="DIR", help="default: a new folder under outputs")
    fit.add_argument(
        "--compare",
        action="append",
        type=Path,
        default=[],
        metavar="PATH",
        help="report agreement with these labels or models",
    )

    completion = verbs.add_parser("completion", help="print the script that gives a shell tab completion")
    completion.set_defaults(verb=_completion)
    completion.add_argument("shell", choices=["bash", "zsh", "fish", "powershell"])
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    if "_ARGCOMPLETE" in os.environ:  # a shell is asking; this prints the answer and ends the process
        _argcomplete().autocomplete(parser, always_complete_options=False)
    arguments, rest = parser.parse_known_args(argv)
    # Overrides may stand on both sides of a flag.
    if rest and (not hasattr(arguments, "overrides") or any(word.startswith("-") for word in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if rest:
        arguments.overrides += rest
    if isinstance(sys.stdout, io.TextIOWrapper):  # redirected on Windows, it cannot encode most of Unicode
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return arguments.verb(arguments)
    except (RlfbError, OSError) as error:
        if os.environ.get("HYDRA_FULL_ERROR") == "1":
            raise
        print(f"Error: {error}", file=sys.stderr)
        return REFUSED if isinstance(error, ConfigError) else FAILED
    except KeyboardInterrupt:
        return INTERRUPTED
