"""The status page, in headless Chromium."""

import os
import shutil

import pytest
from harness import policies, wait_until
from selenium import webdriver
from selenium.webdriver.chrome.service import Service

HOSTILE = "<img src=x onerror=\"document.title='hacked'\">"
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --no-proxy-server --window-size=1200,900"""

pytestmark = pytest.mark.release_only


def open_browser():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in FLAGS.split() + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)


@pytest.fixture(scope="module")
def browser():
    with open_browser() as driver:
        yield driver


def text_of(browser, selector):
    return browser.execute_script(
        "return document.querySelector(arguments[0])?.innerText", selector
    )


def click(browser, selector):
    browser.execute_script("document.querySelector(arguments[0]).click()", selector)


def test_someone_on_call_finds_explains_and_refills_a_user(start, browser):
    daemon = start(config=policies(login=(5, 0)))
    browser.get(daemon.url)

    def is_plotted():
        daemon.post("check", [{"user": HOSTILE, "policy": "login"}] * 9)
        return text_of(browser, ".legend .denied b") not in (None, "", "0")

    wait_until(is_plotted)
    wait_until(lambda: text_of(browser, "#top .name") == HOSTILE)
    click(browser, "#top .name")
    wait_until(lambda: (text_of(browser, ".balance") or "").startswith("0 of 5"))
    click(browser, "#explanation button")
    wait_until(lambda: daemon.call("peek", user=HOSTILE, policy="login")["remaining"] == 5)
    assert browser.title == "ratelimitd" and not browser.find_elements("tag name", "img")
    assert browser.get_log("browser") == []


def test_each_kind_is_described_in_its_own_terms(start, browser):
    month = {"capacity": 10, "resets": "month", "time_zone": "Asia/Tokyo", "reset_day": 15}
    limits = {
        "month": month | {"plans": {"pro": {"capacity": 1000}}},
        "login": {"capacity": 2, "window": "1h", "block": ["5m", "1h"]},
        "jobs": {"capacity": 3, "lease": "10m"},
        "burst": {"capacity": 5, "refill": 1},
        "api": {"all": ["month", {"policy": "jobs", "tokens": 1}]},
    }
    daemon = start(config={"policies": limits})
    daemon.call("check", user="ann", policy="api", plan="pro", id="a")
    daemon.call("charge", user="ann", policy="month", tokens=1004)
    daemon.call("check", user="ann", policy="login", tokens=3)
    daemon.call("resize", user="ann", policy="burst", capacity=0)
    browser.get(daemon.url)

    def texts(selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.innerText)"
        return browser.execute_script(script, selector)

    wait_until(lambda: text_of(browser, "#top .name") == "ann")
    assert dict(zip(texts("#policies .policy"), texts("#policies .limit"))) == {
        "burst": "capacity 5, refill 1 per 1 s",
        "jobs": "3 at a time, lease 10 min; part of api",
        "login": "2 in any 1 h, blocks for 5 min / 1 h",
        "month": "10 per month from day 15 (Asia/Tokyo), plans pro; part of api",
    }

    click(browser, "#top .name")
    banned, jobs, login, month = wait_until(lambda: texts(".balance"))
    assert (banned, login) == ("0 of 0 left", "2 of 2 left, blocked")
    assert jobs.startswith("2 of 3 left, full in ")
    assert month.startswith("0 of 1,000 left, 5 over, resets in ")
    assert texts("#explanation .limit")[-1].endswith("(plan pro)")
    buttons = browser.find_elements("css selector", "#explanation button")
    assert [button.is_displayed() for button in buttons] == [True, False, True, True]

    click(browser, "#explanation li:last-child button")
    wait_until(lambda: texts(".balance")[-1].startswith("1,000 of 1,000 left"))
    assert browser.get_log("browser") == []
    browser.get("about:blank")


def test_the_page_asks_for_a_token(start, browser, tmp_path):
    (tmp_path / "admin").write_text("secret")
    daemon = start("--admin-token-file", tmp_path / "admin")
    browser.get(daemon.url)
    field = browser.find_element("id", "token")
    wait_until(field.is_displayed)
    field.send_keys("secret\n")
    wait_until(browser.find_element("id", "users").is_displayed)
    assert "secret" not in browser.current_url
    browser.get("about:blank")
    browser.get_log("browser")
