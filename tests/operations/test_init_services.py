import tomllib
from typing import get_args

import pytest
from aiohttp import web
from operator_shell import Shell
from proxy_server import ProxyServer

from replylane.hooks import Usage
from replylane.host.cli.init import ServiceName
from replylane.host.cli.services import SERVICES
from replylane.host.config import load_config
from replylane.host.models.price_list import listed_cost
from replylane.host.testing.server import SimulatedServer

CHANNEL = ("init", "--token=1:a-token-of-some-length")


def test_the_option_names_each_service():
    assert list(get_args(ServiceName)) == list(SERVICES)


@pytest.mark.parametrize(
    ("service", "model"),
    [
        ("openai", "gpt-5"),
        ("anthropic", "claude-sonnet-5-5"),
        ("gemini", "gemini-2.5-pro"),
        ("openrouter", "openai/gpt-5"),
        ("deepseek", "deepseek-v4-pro"),
        ("groq", "openai/gpt-oss-120b"),
        ("mistral", "mistral-medium-latest"),
    ],
)
async def test_a_service_needs_only_its_own_key(command, monkeypatch, service, model):
    monkeypatch.setenv("OPENAI_API_KEY", "the key of another service")
    monkeypatch.setenv(f"{service.upper()}_API_KEY", "its own key")
    assert (await command(*CHANNEL, f"--service={service}", f"--model={model}", "--no-check")).code == 0

    settings = load_config(environ={}).settings.model
    assert settings.api_key.get_secret_value() == "its own key"
    assert listed_cost(settings, Usage(1000)) > 0  # so the price list knows the same address


@pytest.mark.parametrize(
    ("service", "pasted", "path"),
    [
        ("azure", "https://own.example/openai/deployments/x/chat/completions?api-version=1", "/openai/v1"),
        ("ollama", "https://own.example", "/v1"),
    ],
)
async def test_an_address_of_ones_own_gets_its_path(command, service, pasted, path):
    await command(*CHANNEL, f"--service={service}", f"--base-url={pasted}", "--model=x", "--no-check")
    assert load_config().settings.model.base_url == f"https://own.example{path}"


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
@pytest.mark.sqlite_only
async def test_without_a_model_the_servers_own_are_listed(bot, command, provider):
    server = (f"--base-url={bot.model.url}/v1", f"--provider={provider}")
    done = await command(*CHANNEL, *server, f"--api-key={bot.model.api_key}")
    assert done.code == 1 and "1. simulated" in done.out and "give --model" in done.err

    done = await command(*CHANNEL, *server, "--api-key=sk-not-the-right-key")
    assert "did not list its models: HTTP 401" in done.out and "not-the-right" not in done.out


class Catalog(SimulatedServer):
    def routes(self):
        return [web.get("/v1/models", self.list)]

    async def list(self, request):
        names = [f"model-{number}" for number in range(100)] + ["text-embedding-9"]
        return web.json_response({"data": [{"id": name, "created": n} for n, name in enumerate(names)]})


async def test_a_long_list_can_be_searched(tmp_path):
    async with Catalog() as server:
        words = ("init", "--service=ollama", f"--base-url={server.url}")
        (tmp_path / "replylane.toml").write_text("timezone = 'UTC'\n")
        async with Shell(tmp_path).on_terminal(*words) as terminal:
            await terminal.answer("API key", "")
            await terminal.answer(r"(?s)  1\. model-99.*70 more.*Model name", "L-4")
            await terminal.answer(r"(?s) 11\. model-4\s.*Model name", "2")
            await terminal.shows("nothing was written")  # this server cannot answer
    assert "embedding" not in terminal.screen and "  2. model-48" in terminal.screen


@pytest.mark.sqlite_only
async def test_the_checks_go_through_the_proxy_which_is_kept_with_the_secrets(bot, command):
    async with ProxyServer("socks5", "a password of some length") as proxy:
        done = await command(
            "init",
            f"--proxy={proxy.url}",
            f"--token={bot.telegram.token}",
            f"--api-root={bot.telegram.url.replace('127.0.0.1', 'chat.invalid')}",
            f"--base-url={bot.model.url.replace('127.0.0.1', 'model.invalid')}/v1",
            f"--api-key={bot.model.api_key}",
            "--model=simulated",
        )
    assert done.code == 0 and set(proxy.hosts) == {"chat.invalid", "model.invalid"}
    assert tomllib.loads((bot.folder / "replylane.toml").read_text())["proxy"] == "${REPLYLANE_PROXY}"


@pytest.mark.sqlite_only
async def test_an_address_that_lacks_its_path_is_caught(bot, command):
    (bot.folder / "replylane.toml").write_text("timezone = 'UTC'\n")
    done = await command("init", f"--base-url={bot.model.url}", "--model=simulated")
    assert done.code == 1 and "/v1" in done.out and "nothing was written" in done.err
