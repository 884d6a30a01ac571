"""Gives a default reward to each choice that has waited too long, since nobody reports silence."""

import time
from typing import TYPE_CHECKING, Any

from omdkit.errors import SpecError
from omdkit_serve.calls import Call

if TYPE_CHECKING:
    from omdkit_serve.service import Service

_WAIT_SECONDS = 600.0


class Timeouts:
    def __init__(self, service: "Service", seconds: float | None, default: float | None) -> None:
        """With no `default`, the reward is the least there is."""
        self._service, self._seconds, self._default = service, seconds or _WAIT_SECONDS, default
        self._up_since, self._done_until = time.time(), 0.0
        self.count = 0
        if not self._seconds < service.keep_seconds:
            raise SpecError(f"--keep-hours must outlast the --wait of {self._seconds:g} s")
        if default is not None:
            self._bandit.share_of(default)

    @property
    def _bandit(self) -> Any:
        return self._service.served.model

    def give_defaults(self) -> bool:
        """Whether more may be due. Nobody could send a reward while the server was down or ill."""
        service = self._service
        if service.trouble:
            self._up_since = time.time()
        if (before := time.time() - self._seconds) < self._up_since:
            return False
        ids, until = service.folder.ids.unlabelled(self._done_until, before)
        least, most = self._bandit.rewards  # an upload may have brought another range
        reward = least if self._default is None else min(max(self._default, least), most)
        calls = [Call("label", [{"id": id, "y": reward}], False) for id in ids]
        self.count += sum(not call.failure for call, _ in service.run(calls))
        if service.trouble or (ids and all(call.failure for call in calls)):
            return False
        self._done_until = until
        return until < before
