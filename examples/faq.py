"""Answers known questions at once, with no model call."""

from replylane.hooks import BeforeDispatchEvent, BeforeDispatchResult, PluginApi, Settings


class Config(Settings):
    answers: dict[str, str] = {"When are you open?": "From 9 to 5, Monday to Friday."}


def bare(question: str) -> str:
    return " ".join(question.casefold().split()).rstrip("?!. ")


def register(api: PluginApi) -> None:
    answers = {bare(question): answer for question, answer in api.config(Config).answers.items()}

    @api.on("before_dispatch")
    async def answer(event: BeforeDispatchEvent) -> BeforeDispatchResult | None:
        if text := answers.get(bare(event.content)):
            return BeforeDispatchResult(handled=True, text=text)
        return None
