from __future__ import annotations

import functools
from typing import Any, Callable, Protocol

from ._sdk import logger

# These session methods wait for speech to end, so the pause is lifted first or they could hang.
_CLOSING_METHODS = ("aclose", "shutdown", "drain")


class AudioOutput(Protocol):
    @property
    def can_pause(self) -> bool: ...
    def pause(self) -> None: ...
    def resume(self) -> None: ...


class SessionOutput(Protocol):
    @property
    def audio(self) -> AudioOutput | None: ...


class Session(Protocol):
    """As much of an `AgentSession` as the companion needs."""

    @property
    def output(self) -> SessionOutput: ...


class _Gate:
    """Combines two reasons to pause one audio output: ours, and the framework's for a suspected
    interruption. The output plays only when neither applies.
    """

    def __init__(self, output: AudioOutput) -> None:
        self._is_ours = self._is_theirs = False
        self._pause, self._resume = output.pause, output.resume
        vars(output).update(pause=self._pause_theirs, resume=self._resume_theirs)

    def set(self, is_held: bool) -> None:
        if is_held == self._is_ours:
            return
        self._is_ours = is_held
        if is_held:
            self._pause()
        elif not self._is_theirs:
            self._resume()

    def _pause_theirs(self) -> None:
        self._is_theirs = True
        self._pause()

    def _resume_theirs(self) -> None:
        self._is_theirs = False
        if not self._is_ours:
            self._resume()


class SpeechHold:
    """Pauses a session's audio output, whichever that is at the time."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._output: AudioOutput | None = None
        self._gate: _Gate | None = None
        self._is_closing = self._has_warned = False
        for name in _CLOSING_METHODS:
            if method := getattr(session, name, None):
                setattr(session, name, self._release_before(method))

    def set(self, is_held: bool) -> None:
        """Pauses or resumes. Call it often: the session sets its output late, and an avatar
        replaces it.
        """
        audio = self.session.output.audio
        if audio is not self._output:
            if self._gate:
                self._gate.set(False)
            self._output = audio
            self._gate = _Gate(audio) if audio and audio.can_pause else None
            self._is_closing = False
        if self._gate:
            self._gate.set(is_held and not self._is_closing)
        elif audio and not self._has_warned:
            self._has_warned = True
            logger.warning(
                "the session's audio output cannot pause, "
                "so the agent talks on while its user is away"
            )

    def _release_before(self, method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def replacement(*args: Any, **options: Any) -> Any:
            self._is_closing = True
            if self._gate:
                self._gate.set(False)
            return method(*args, **options)

        return replacement
