"""Where studies are kept, and whether a stored one is the search that was asked for."""

import re
import sys
from pathlib import Path
from typing import Any

import optuna
from optuna.storages import BaseStorage, JournalStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock
from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from rlfb.data.folder import RunFolder
from rlfb.data.search import FILE_NAME, FORMAT_VERSION, read_search
from rlfb.errors import ConfigError, RlfbError, check_version
from rlfb.sweeps.settings import AT

_SECRET = re.compile("pass|pwd|secret|token|odbc_connect", re.IGNORECASE)
"""The query parameters of a URL in which drivers take one."""
_JOURNALS, _DATABASES = (".log", ".journal"), (".db", ".sqlite", ".sqlite3")


def open_storage(given: str | None, folder: Path) -> tuple[BaseStorage, str]:
    """And how to name it to optuna-dashboard, without a password."""
    path = Path(given or folder / "study.db").expanduser()
    try:
        url = make_url(given) if given and "://" in given else URL.create("sqlite", database=str(path))
    except ArgumentError, ValueError:
        raise ConfigError(f"{AT}.storage is not a valid URL, such as postgresql://USER@HOST/DATABASE.") from None
    if "://" not in (given or "") and path.suffix.lower() not in (*_JOURNALS, *_DATABASES):
        raise ConfigError(f"{AT}.storage={given} should be a .db file, a .log journal file, or a database URL.")
    url = url.set(drivername="postgresql+psycopg") if url.drivername in ("postgres", "postgresql") else url
    is_journal = "://" not in (given or "") and path.suffix.lower() in _JOURNALS
    secrets = list(filter(_SECRET.search, url.query))
    shown = str(path) if is_journal else url.difference_update_query(secrets).render_as_string()
    try:
        if url.drivername == "sqlite" and url.database:
            Path(url.database).parent.mkdir(parents=True, exist_ok=True)
        if is_journal:
            # Optuna's usual lock is a symbolic link, which on Windows takes an administrator.
            lock = JournalFileOpenLock(str(path)) if sys.platform == "win32" else None
            return JournalStorage(JournalFileBackend(str(path), lock)), shown
        options: dict[str, Any] = {"pool_pre_ping": True}
        options |= {"connect_args": {"connect_timeout": 10}} if url.get_backend_name() == "postgresql" else {}
        return RDBStorage(url.render_as_string(hide_password=False), engine_kwargs=options), shown
    except ImportError:
        raise RlfbError(
            f"The storage {shown} needs its driver. For PostgreSQL: pip install 'psycopg[binary]'"
        ) from None
    except Exception as error:  # each backend has errors of its own
        raise RlfbError(f"Cannot open the storage {shown}: {str(error).splitlines()[0]}") from None


def check_folder(folder: Path, names: list[str]) -> None:
    """Trials are numbered in each study, so two searches in one folder would take each other's runs."""
    stored = [study.name for study in read_search(folder)] if (folder / FILE_NAME).exists() else []
    if others := [name for name in stored if name not in names]:
        raise ConfigError(
            f"{folder} holds the study {others[0]}, whose space, settings or conditions differ from this search's. "
            f"Choose another folder or {AT}.study_name."
        )


def claim(study: optuna.Study, definition: dict[str, Any], folder: Path) -> None:
    """Refuse a study of another search, or one that another process is running; else make it this folder's."""
    stored, name = study.user_attrs.get("rlfb"), study.study_name
    if stored is None and study.get_trials(deepcopy=False):
        raise ConfigError(f"The study {name} has trials that rlfb did not run. Choose another {AT}.study_name.")
    if stored:
        check_version(f"The study {name}", stored.get("format_version"), FORMAT_VERSION)
        before = stored["definition"]
        if changes := [key for key in before | definition if before.get(key) != definition.get(key)]:
            told = "; ".join(f"{key} was {before.get(key)} and is {definition.get(key)}" for key in changes[:6])
            raise ConfigError(f"The study {name} is of another search: {told}. Choose another {AT}.study_name.")
        if (other := Path(stored["folder"])) != folder.resolve() and (other / FILE_NAME).is_file():
            with RunFolder(other).locked():
                pass
    about = {"format_version": FORMAT_VERSION, "definition": definition, "folder": str(folder.resolve())}
    study.set_user_attr("rlfb", about)
