import asyncio
import os
import shutil

import pytest
from aiohttp.web import Response, get
from playwright.async_api import async_playwright, expect

from replylane.host.console.pages import PAGES
from replylane.host.features.schedules.manager import JobManager
from replylane.host.testing import Answer, call
from replylane.host.testing.server import PATIENCE, SimulatedServer

MARKUP = '"><img src=x class=injected><script>document.title=1</script>{{7*7}}'
PAIRING = {"dm_policy": "pairing"}
FASTER = "const later = setTimeout; setTimeout = (run, ms) => later(run, run.name == 'keepFresh' ? 200 : ms)"

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture
async def browser():
    if not (chromium := shutil.which("chromium")):
        assert not os.environ.get("CI"), "chromium is not installed"
        pytest.skip("chromium is not installed")
    async with async_playwright() as playwright:
        yield (launched := await playwright.chromium.launch(executable_path=chromium))
        await launched.close()


@pytest.fixture
async def page(browser):
    """A phone's, which refreshes quickly. A script error or a breach of the content policy fails the test."""
    page, errors = await browser.new_page(viewport={"width": 360, "height": 740}), []
    await page.add_init_script(FASTER)
    page.on("pageerror", errors.append)
    page.on("console", lambda line: "Content Security" in line.text and errors.append(line.text))
    yield page
    assert not errors


async def enter(page, bot, path=""):
    server = bot.host.server
    await page.goto(f"{server.url}{path}#{server.access.issue('link')}")
    await expect(page.locator(".pulse")).to_be_visible()
    assert page.url == server.url + path


async def test_a_request_appears_live_and_is_approved_while_typing_and_an_invite_are_kept(bot, page):
    await bot.start(channel=PAIRING)
    await enter(page, bot, "pairing")
    await page.get_by_role("button", name="Invite").click()
    await page.get_by_label("Good for").select_option("168")
    field = page.get_by_label("Code or sender id")
    await field.press_sequentially("half-")

    await bot.ask("hello", 6, name="Bob")
    await bot.ask("hello", 5, name="Ada")
    button = await page.locator("#requests li", has_text="Ada").get_by_text("Approve").element_handle()
    await bot.operator.pairing.deny("6", by="test")
    await expect(page.locator("#requests li")).to_have_count(1)
    await page.keyboard.type("typed")
    await button.click()  # the row above has gone, and this is still Ada's

    await bot.chat.wait_for(5, "You are approved")
    await expect(page.locator("#people")).to_contain_text("Ada")
    await expect(field).to_have_value("half-typed")
    await expect(page.get_by_label("Good for")).to_have_value("168")
    await expect(page.locator("#notices code")).to_contain_text("?start=")


async def test_what_is_typed_while_a_form_is_under_way_is_kept(bot, page):
    await bot.start(channel=PAIRING)
    await bot.ask("hello", 5)
    await enter(page, bot, "pairing")
    sent = asyncio.Queue()
    await page.route("**/approve", sent.put)
    field = page.get_by_label("Code or sender id")
    await field.fill("5")
    await field.press("Enter")
    async with asyncio.timeout(PATIENCE):
        request = await sent.get()
    await field.fill("the next code")
    await request.continue_()
    await expect(page.locator("#notices")).to_contain_text("Approved")
    await expect(field).to_have_value("the next code")


async def test_markup_stays_text_and_every_page_fits_a_phone_with_nothing_from_outside(bot, page):
    def plugin(api):
        api.on("skill_proposal_evaluate", lambda event: {"decision": "revise", "summary": MARKUP})

    await bot.start(plugin, channel=PAIRING)
    for user in (5, 6):
        await bot.ask("hello", user, name=MARKUP)
    await bot.operator.pairing.approve("5", by=MARKUP)
    await bot.chat.wait_for(5, "You are approved")
    bot.chat.fail(5, "refused")
    bot.model.reply(Answer(tool_calls=[call("nothing", text=MARKUP)]), MARKUP + "x" * 300)
    await bot.ask(MARKUP)
    bot.host.tracer.flush()
    [held], [session] = await bot.operator.outbox(1), await bot.host.store.sessions.latest(1)
    job = await JobManager(bot.host.store, bot.host.config).add(MARKUP, every="7d")
    text = f"---\nname: notes\ndescription: Notes.\n---\n{MARKUP}"
    proposal = (await bot.host.skills.workshop.propose({"SKILL.md": text.encode()})).proposal
    ids = {"trace": held.trace_id, "session": session.id, "proposal": proposal.id}
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    await enter(page, bot)

    ids["person"] = "5"
    ids["job"] = job.id
    ids["text"] = f"&waiting={held.id}"
    for name in PAGES.keys() - {"forgotten"}:
        reply = await page.goto(bot.host.server.url + name + (f"?id={ids[name]}" if name in ids else ""))
        assert reply.status == 200 and not await page.locator(".injected, body script").count(), name
        assert await page.evaluate("document.documentElement.scrollWidth") <= 360, name
        if name in ("pairing", "people", "held", "schedules", *ids):
            assert MARKUP[:50] in await page.inner_text("main"), name
    assert all(url.startswith(bot.host.server.url) for url in requested)


async def test_a_refused_form_keeps_its_text_and_deleting_asks_first(bot, page):
    await bot.start()
    await bot.ask("hello")
    await enter(page, bot, "schedules")
    await page.get_by_label("What the agent is asked").fill("A long prompt")
    await page.get_by_label("When", exact=True).fill("whenever")
    await page.get_by_role("button", name="Add job").click()
    await expect(page.locator("#notices .notice")).to_contain_text("is no time")
    await expect(page.get_by_label("When", exact=True)).to_be_focused()
    await page.get_by_role("button", name="Dismiss").click()
    await page.get_by_label("When", exact=True).fill("in 2h")
    await page.keyboard.press("Enter")
    await expect(page.locator("#jobs")).to_contain_text("A long prompt")
    await expect(page.get_by_label("What the agent is asked")).to_have_value("")

    await page.get_by_role("link", name="Sessions").click()
    await page.locator("a.row").click()
    await page.get_by_role("button", name="Delete").click()  # a dialog is declined unless it is handled
    assert await bot.host.store.sessions.latest(1)
    page.once("dialog", lambda dialog: dialog.accept())
    await page.get_by_role("button", name="Delete").click()
    await expect(page.locator("main")).to_contain_text("no sessions yet")


async def test_the_page_follows_dark_mode_and_says_when_it_is_out_of_date(bot, page):
    await bot.start()
    await enter(page, bot)
    await expect(page.locator("body")).to_have_css("background-color", "rgb(245, 246, 247)")
    await page.emulate_media(color_scheme="dark")
    await expect(page.locator("body")).to_have_css("background-color", "rgb(15, 19, 21)")
    await page.context.clear_cookies()
    await expect(page.get_by_text("You are signed out")).to_be_visible()
    await bot.stop()
    await expect(page.get_by_text("The host is not answering")).to_be_visible()


async def test_without_scripts_one_signs_in_approves_and_signs_out(bot, web, browser):
    await bot.start(channel=PAIRING)
    await bot.ask("hello")
    page = await browser.new_page(java_script_enabled=False)
    await page.goto(f"{bot.host.server.url}pairing")
    for token, shown in (("wrong", "not the token"), (web.token, "Requests")):
        await page.get_by_label("Console token").fill(token)
        await page.get_by_role("button", name="Sign in").click()
        await expect(page.locator("main")).to_contain_text(shown)
    await page.locator("#requests").get_by_text("Approve").click()
    await bot.chat.wait_for(5, "You are approved")
    await page.get_by_text("Back to the console").click()
    await page.get_by_text("Sign out").click()
    await expect(page.get_by_label("Console token")).to_be_visible()


async def test_a_form_on_another_port_cannot_act_for_a_signed_in_operator(bot, page):
    class Neighbour(SimulatedServer):
        def routes(self):
            async def form(request):
                html = f'<form method=post action="{bot.host.server.url}approve"><button name=who value=5>Go'
                return Response(text=html, content_type="text/html")

            return [get("/", form)]

    await bot.start(channel=PAIRING)
    await enter(page, bot)
    async with Neighbour() as neighbour:
        await page.goto(neighbour.url)
        await page.get_by_text("Go").click()
        await expect(page.locator("main")).to_contain_text("did not come from the console")
    assert not await bot.operator.pairing.members()


async def test_a_person_is_found_by_name_and_forgotten(bot, page, bot_store_url):
    await bot.start(channel={"dm_policy": "allowlist", "allow_from": ["601", "5"]})
    bot.model.reply(Answer(tool_calls=[call("memory_save", text="Keeps a quokka")]), "Saved.")
    await bot.ask("I keep a quokka", 601, name="Grace Höpper")
    await bot.ask("hello", 7, name="A stranger")
    await bot.ask("hello", name="Ada")
    bot.host.tracer.flush()
    await enter(page, bot)
    await page.get_by_role("link", name="People").click()
    await expect(page.locator("#people li")).to_have_count(4)  # the owner has never written
    await page.get_by_label("Find a person").fill("hopp")
    await page.keyboard.press("Enter")
    await expect(page.locator("#people li")).to_have_count(1)
    await page.locator("#people a").click()
    await expect(page.locator("#notes")).to_contain_text("Keeps a quokka")
    await page.locator("#sessions li a").click()
    await expect(page.locator("#transcript")).to_contain_text("I keep a quokka")
    await page.go_back()
    async with page.expect_download() as download:
        await page.get_by_role("link", name="Export").click()
    assert "I keep a quokka" in (await (await download.value).path()).read_text()

    page.on("dialog", lambda dialog: dialog.accept())
    await page.get_by_role("button", name="Forget").click()
    await expect(page.locator("#removed")).to_contain_text("Notes")
    await expect(page.locator("#out-of-reach")).to_contain_text("Backups")
    assert await page.evaluate("document.documentElement.scrollWidth") <= 360
    files = [file.read_bytes() for file in (bot.folder / "state").rglob("*") if file.is_file()]
    assert not any(word in data for data in files for word in (b"quokka", b"Grace"))
    assert any(b"Ada" in data for data in files) == (bot_store_url is None)


async def test_a_job_form_opens_the_field_that_it_complains_of_and_a_job_is_edited(bot, page):
    await bot.start()
    await enter(page, bot, "schedules")
    await page.get_by_label("What the agent is asked").fill("Water the plants")
    await page.get_by_label("When", exact=True).fill("in 2h")
    fold, person = page.locator("#add summary"), page.get_by_label("For", exact=True)
    await fold.click()
    await person.fill("@nobody")
    await fold.click()
    await page.get_by_role("button", name="Add job").click()
    await expect(person).to_be_focused()
    await person.fill("")
    await page.get_by_role("button", name="Add job").click()
    await page.get_by_role("link", name="Edit").click()
    await page.get_by_label("What the agent is asked").fill("Feed the cat")
    await page.get_by_role("button", name="Save").click()
    await expect(page.locator("#jobs")).to_contain_text("Feed the cat")
    await expect(page.locator("#jobs")).to_contain_text("next in 120 min")
