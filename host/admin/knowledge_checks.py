"""What `replylane doctor` says of the agents' docs. It builds no index."""

import asyncio

from ...hooks.channel import Finding
from ...hooks.models import ModelError
from ..config import Config
from ..runtime.http import client_session

SHOWN_PROBLEMS = 5


async def check_knowledge(config: Config) -> list[Finding]:
    findings: list[Finding] = []
    for id, agent in config.agents.items():
        if agent.knowledge:
            findings += await asyncio.to_thread(_check_files, config, id)
    if settings := config.settings.embeddings:
        from ..models.embeddings import embed

        try:
            async with client_session(config.proxies) as http:
                await embed(settings, http, ["This is a connection test."], 60)
            findings.append(Finding("ok", "embeddings", f"{settings.name} answers"))
        except ModelError as error:
            fix = "Check its name, base_url and api_key. Until then, docs are searched by words alone."
            findings.append(Finding("error", "embeddings", str(error), fix))
    return findings


def _check_files(config: Config, agent_id: str) -> list[Finding]:
    from ..features.knowledge.folders import Folders
    from ..features.knowledge.index import Index

    at, index = f"docs of {agent_id}", Index(config.state_dir, agent_id)
    try:
        files = Folders(config, config.agents[agent_id].knowledge).scan()
    except OSError as error:
        return [Finding("error", at, str(error), "Let the host's user read the folder.")]
    if not files:
        return [Finding("warning", at, "there are no files to search", "Check the folders under knowledge.")]
    problems = [f"{name} is left out: {why}" for name, why in index.problems().items() if name in files]
    fix = "Save it as text or with a text layer, or take it out of the folder."
    return [
        Finding("ok", at, f"{len(files) - len(problems)} of {len(files)} files"),
        *(Finding("warning", at, each, fix) for each in problems[:SHOWN_PROBLEMS]),
    ]
