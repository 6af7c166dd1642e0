"""Report pages in a real Chromium."""

from contextlib import contextmanager

import pytest

from tests.support.browser import chromium


@pytest.fixture(scope="module")
def opened(program):
    """`with opened(path) as page`: the drawn report, which may neither fail nor use the network."""
    with chromium(program("chromium")) as browser:

        @contextmanager
        def open_report(path):
            page, problems = browser.new_page(offline=True, viewport={"width": 1400, "height": 900}), []
            page.on("pageerror", lambda error: problems.append(error.message))
            page.on("console", lambda message: message.type == "error" and problems.append(message.text))
            page.on(
                "request", lambda request: request.url.startswith("http") and problems.append(request.url)
            )
            page.goto(path.as_uri(), timeout=120_000)
            page.wait_for_selector("body[data-drawn]", timeout=120_000)
            yield page
            page.close()
            assert not problems

        yield open_report
