"""`reward.teacher=pref_collect`: a pref-collect server, which reads its videos from a folder that both can reach."""

import logging
import os
import time
import uuid
from netrc import NetrcParseError
from pathlib import Path
from typing import Annotated, Any

import httpx
from pydantic import Field, PositiveFloat

from rlfb.data.clips import Choice
from rlfb.data.labels import Answer, LabelStore
from rlfb.errors import ConfigError
from rlfb.labelling.desk import first_on_left
from rlfb.labelling.person import Person, PersonSettings
from rlfb.protocols import RunContext
from rlfb.registry import FullPath

log = logging.getLogger(__name__)

SECONDS_BETWEEN_POLLS = 1.0


class PrefCollectSettings(PersonSettings):
    url: Annotated[str, Field(pattern=r"^https?://")] = "http://127.0.0.1:8000"
    video_dir: FullPath
    timeout: PositiveFloat = 10.0
    retries: Annotated[int, Field(ge=0, le=10)] = 3

    def trusted_keys(self) -> list[str]:
        return ["url", "video_dir"]

    def mismatches(self, task: Any, at: str) -> list[str]:
        return [] if Path(self.video_dir).is_dir() else [f"{at}.video_dir={self.video_dir} is not a folder."]


def _logins() -> httpx.Auth | None:
    """Those of the netrc file. One in the URL would be stored with the run."""
    try:
        return httpx.NetRCAuth(os.environ.get("NETRC"))
    except NetrcParseError:  # its message can quote a password
        log.warning("The netrc file is ignored: it is damaged, or others can read it.")
    except OSError:
        pass
    return None


class PrefCollect(Person):
    """Once it has begun, a server that is away only delays: what could not be sent or fetched is tried again."""

    settings: PrefCollectSettings

    def __init__(self, context: RunContext, settings: PrefCollectSettings) -> None:
        super().__init__(context, settings)
        base = settings.url.rstrip("/").removesuffix("/preferences") + "/preferences/"
        auth = None if "@" in base else _logins()
        self._client = httpx.Client(base_url=base, timeout=settings.timeout, auth=auth)
        self.where = f"{base}next"
        self._polled_at, self._is_away = 0.0, False
        try:
            self._labels()
        except (httpx.HTTPError, ValueError) as error:
            self.close()
            raise ConfigError(f"There is no pref-collect server at {base}: {error}") from error

    def _request(self, method: str, path: str, body: Any = None) -> Any:
        for attempt in range(self.settings.retries + 1):
            try:
                return self._client.request(method, path, json=body).raise_for_status().json()
            except httpx.HTTPError as error:
                is_final = isinstance(error, httpx.HTTPStatusError) and error.response.status_code < 500
                if is_final or attempt == self.settings.retries or self.context.host.is_stopping():
                    raise
                time.sleep(0.25 * 2**attempt)

    def _labels(self) -> dict[str, float | None]:
        try:
            found = {str(query["uuid"]): query["label"] for query in self._request("GET", "queries/")}
            return {name: None if label is None else float(label) for name, label in found.items()}
        except (TypeError, KeyError) as error:
            raise ValueError("its answer is not a list of queries") from error

    def offer(self, store: LabelStore, n_queries: int) -> None:
        self._polled_at = 0.0
        self.collect(store, n_queries)

    def collect(self, store: LabelStore, n_queries: int) -> None:
        if time.monotonic() - self._polled_at < SECONDS_BETWEEN_POLLS:
            return
        try:
            self._exchange(store, n_queries)
            self._is_away = False
        except (httpx.HTTPError, ValueError) as error:
            if not self._is_away:
                log.warning(f"The pref-collect server is not answering, and will be tried again: {error}")
            self._is_away = True
        self._polled_at = time.monotonic()

    def _exchange(self, store: LabelStore, n_queries: int) -> None:
        labels, answered, store_id = self._labels(), store.choices(), store.about()["id"]
        for number in [number for number in range(n_queries) if number not in answered]:
            name, is_left = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{store_id}/{number}")), first_on_left(store_id, number)
            left, right = (Choice.FIRST, Choice.SECOND) if is_left else (Choice.SECOND, Choice.FIRST)
            if name not in labels and not self.context.host.is_stopping():
                clips = store.query(number)[1:]
                for side, clip in zip(("left", "right"), clips if is_left else clips[::-1], strict=True):
                    self.camera.write(Path(self.settings.video_dir, f"{name}-{side}.webm"), clip, self.view)
                self._request("PUT", f"query/{name}", {"uuid": name})
            elif (label := labels.get(name)) is not None:
                if not (choice := {1: left, 0: right, 0.5: Choice.TIE, -1: Choice.SKIP}.get(label)):
                    log.warning(f"pref-collect has the label {label} for {name}, which means nothing. It is skipped.")
                store.put([Answer(number, choice or Choice.SKIP, "pref_collect", first_on_left=is_left)])

    def close(self) -> None:
        self._client.close()
        super().close()
