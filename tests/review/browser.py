"""Headless Chromium at a laptop's size, which can reach no network."""

import os
import shutil

PROGRAMS = ("chromium", "chromedriver")
LAPTOP = (1366, 768)


def has_chromium():
    return all(map(shutil.which, PROGRAMS))


def chromium():
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location, driver = map(shutil.which, PROGRAMS)
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")  # without which it does not start as root
    for flag in (*flags, "--window-size={},{}".format(*LAPTOP)):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(options, webdriver.ChromeService(driver))
