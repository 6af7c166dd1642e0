"""The system's Chromium, driven by Playwright and kept off the network."""

import os
from contextlib import contextmanager

from playwright.sync_api import sync_playwright


@contextmanager
def chromium(executable):
    arguments = ["--disable-background-networking", "--disable-component-update", "--no-proxy-server"]
    arguments.append("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=executable, args=arguments, chromium_sandbox=os.geteuid() != 0
        )
