"""Sends edit requests to an API through the openai SDK: the only place where faces leave the machine."""

import base64
import os
import time
from collections.abc import Sequence

from camojax.console import counted, note, progress
from camojax.errors import InputError
from camojax.files.reading import read_text
from camojax.files.writing import write_bytes, write_json, write_text
from camojax.study.generating.edit_requests import PROMPT, REFUSAL, EditRequest

KEY = "OPENAI_API_KEY"
REQUEST = "request.json"
REFUSAL_CODES = ("moderation_blocked", "content_policy_violation")
WAITS, USUAL_WAIT, LONGEST_WAIT = 3, 20, 120  # at a rate limit: how often, and seconds


def describe_load(requests: Sequence[EditRequest]) -> str:
    """Says how many faces would be uploaded, and how many requests paid for."""
    photos = counted(len({request.photo for request in requests}), "face photo")
    people = counted(len({request.person for request in requests}), "person")
    return f"{photos} of {people}, in {counted(len(requests), 'paid request')}"


class ImageService:
    """An image-edit API, with the key that the environment holds."""

    def __init__(self, model: str) -> None:
        try:
            import openai
        except ImportError:
            raise InputError("--send needs the openai package: run pip install '.[openai]'.") from None
        self._key = os.environ.get(KEY, "").strip()
        if not (self._key and self._key.isascii() and self._key.isprintable()):
            raise InputError(f"--send needs your API key in the environment variable {KEY}: set it.")
        self._model = model
        # The SDK would also repeat a request that timed out, which may have been paid for.
        self._client = openai.OpenAI(api_key=self._key, max_retries=0)

    def send(self, requests: Sequence[EditRequest]) -> None:
        """Saves each result or refusal as it comes, and stops at any other failure."""
        host = self._client.base_url.host
        note(f"Leaving this machine for {host} ({self._model}): {describe_load(requests)}.")
        with self._client, progress("Generating", len(requests)) as advance:
            for done, request in enumerate(requests):
                if failure := self._send(request):
                    raise InputError(
                        f"Stopped after {done} of {len(requests)} requests to {host}: {failure} Finished "
                        "pictures are kept: run this again to go on, or without --send to score them."
                    )
                advance(1)

    def _send(self, request: EditRequest, waits: int = WAITS) -> str | None:
        """Sends one request. Returns the reason for which the run must stop, or None if it can go on."""
        import openai

        try:
            response = self._client.images.edit(
                model=self._model,
                image=[(path.name, path.read_bytes(), "image/png") for path in request.inputs],
                prompt=read_text(request.folder / PROMPT),
                store=False,  # or the service may keep the edit for 30 days
            )
        except openai.AuthenticationError:  # its message quotes part of the key
            return f"the key was not accepted. Check {KEY}."
        except openai.RateLimitError as error:
            asked = error.response.headers.get("retry-after", "").partition(".")[0]
            seconds = int(asked) if asked.isdecimal() else USUAL_WAIT
            if not waits or seconds > LONGEST_WAIT or error.code == "insufficient_quota":
                return f"a rate limit or quota was reached ({self._quote(error.body)})."
            note(f"Rate limit reached: waiting {seconds} s.")
            time.sleep(seconds)
            return self._send(request, waits - 1)
        except openai.APIError as error:
            reason = self._quote(error.body or error.message)
            if error.code not in REFUSAL_CODES:
                return f"the request failed ({reason})."
            write_text(request.folder / REFUSAL, f"{reason}\nDelete this file to have the kit sent again.\n")
            note(f"Refused: {request.folder.name} ({reason}).")
            return None
        try:
            # pyrefly: ignore[bad-argument-type, unsupported-operation]
            picture = base64.b64decode(response.data[0].b64_json, validate=True)
        except (AttributeError, LookupError, TypeError, ValueError):
            picture = b""
        if not picture:
            return "the answer held no picture. Check --image_model."
        write_bytes(request.folder / "result.png", picture, private=True)
        write_json(request.folder / REQUEST, {"model": self._model, "date": time.strftime("%Y-%m-%d")})
        return None

    def _quote(self, body: object) -> str:
        text = str(body.get("message", body) if isinstance(body, dict) else body)
        return " ".join(text.replace(self._key, "[key]").split())[:300]
