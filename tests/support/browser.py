"""Tabs in the system's browsers, driven by Playwright.

`page` is for async tests. `tab` and `chromium_tab` share a module's browser, whose tests must then
all be plain functions.
"""

import socket
from collections.abc import AsyncIterator
from functools import cache
from urllib.parse import urlsplit

import pytest
from playwright.async_api import Page, Route, async_playwright
from playwright.sync_api import expect, sync_playwright

from tests.support.tools import need
from tests.support.waiting import PATIENCE_S

_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


@pytest.fixture
async def page() -> AsyncIterator[Page]:
    """Fails its test if a script throws, or the page asks for anything from outside."""
    chromium, problems = need("chromium"), []

    def is_outside(url: str) -> bool:
        return urlsplit(url).hostname not in (None, "127.0.0.1", "localhost")

    async def refuse(route: Route) -> None:
        problems.append(f"asked for {route.request.url}")
        await route.abort()

    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium, args=_QUIET)
        tab = await browser.new_page(viewport={"width": 1280, "height": 900})
        tab.on("pageerror", lambda error: problems.append(f"threw {error}"))
        await tab.route(is_outside, refuse)
        yield tab
        await browser.close()
    assert not problems


@pytest.fixture(scope="module")
def _launch():
    """Whatever a browser asks of the outside goes to a proxy that takes no connection."""
    expect.set_options(timeout=PATIENCE_S * 1000)
    with sync_playwright() as playwright, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]

        @cache
        def launch(name):
            if name == "chromium":
                arguments = [*_QUIET, f"--proxy-server=127.0.0.1:{port}"]
                return playwright.chromium.launch(executable_path=need(name), args=arguments)
            proxy = {"type": 1, "http": "127.0.0.1", "ssl": "127.0.0.1", "failover_direct": False}
            proxy |= {"http_port": port, "ssl_port": port, "allow_bypass": False}
            return playwright.firefox.launch(
                channel="moz-firefox",
                executable_path=need(name),
                firefox_user_prefs={f"network.proxy.{key}": value for key, value in proxy.items()},
            )

        yield launch


@pytest.fixture(params=["chromium", "firefox"])
def browser(request, _launch):
    return _launch(request.param)


@pytest.fixture
def tab(browser):
    yield from _tab_in(browser)


@pytest.fixture
def chromium_tab(_launch):
    yield from _tab_in(_launch("chromium"))


def _tab_in(browser):
    opened, thrown = browser.new_page(viewport={"width": 1280, "height": 900}), []
    opened.set_default_timeout(PATIENCE_S * 1000)
    opened.on("pageerror", lambda error: thrown.append(error))
    yield opened
    opened.close()
    assert not thrown
