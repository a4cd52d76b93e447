"""The dashboard's main paths in a stock Firefox, which Playwright cannot drive and Selenium can."""

import os
import socket

import pytest
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver import ActionChains, Firefox, FirefoxOptions, FirefoxService, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.expected_conditions import alert_is_present
from selenium.webdriver.support.ui import Select, WebDriverWait

from tests import real_parts
from tests.server.served import TOKEN


class Window:
    """Finds elements by CSS, and waits for them as Playwright would."""

    def __init__(self, driver):
        self.driver = driver

    def wait(self, condition, what=""):
        ignored = [StaleElementReferenceException]
        waiting = WebDriverWait(self.driver, 90, poll_frequency=0.1, ignored_exceptions=ignored)
        return waiting.until(lambda _: condition(), what)

    def all(self, selector):
        return self.driver.find_elements(By.CSS_SELECTOR, selector)

    def find(self, selector, text=""):
        """The first that is shown and has the text, once the page's scripts have run."""

        def found():
            is_loaded = self.driver.execute_script("return document.readyState") == "complete"
            shown = (e for e in self.all(selector) if e.is_displayed() and text in e.text)
            return is_loaded and next(shown, None)

        return self.wait(found, f"no {selector} has {text!r}")

    def count(self, selector, number):
        self.wait(lambda: len(self.all(selector)) == number, f"not {number} of {selector}")

    def sign_in(self, address):
        self.driver.get(address)
        self.find("#token").send_keys(TOKEN, Keys.ENTER)
        self.find("#sign-out")

    def press_with_control(self, key):
        ActionChains(self.driver).key_down(Keys.CONTROL).send_keys(key).key_up(
            Keys.CONTROL
        ).perform()

    def clipboard(self):
        add = "return document.body.appendChild(document.createElement('textarea'))"
        box = self.driver.execute_script(add)
        self.driver.execute_script("arguments[0].focus()", box)
        self.press_with_control("v")
        return self.wait(lambda: box.get_property("value"), "nothing was copied")


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    """All but loopback goes to a proxy that takes no connection, and no name is looked up."""
    options = FirefoxOptions()
    options.binary_location, options.enable_bidi = real_parts.program("firefox-esr"), True
    options.unhandled_prompt_behavior = "ignore"
    options.add_argument("--headless")
    env = os.environ | {"HOME": str(tmp_path_factory.mktemp("firefox"))}
    service = FirefoxService(real_parts.program("geckodriver", "geckodriver"), env=env)
    with socket.socket() as proxy:
        proxy.bind(("127.0.0.1", 0))
        for name, value in {
            "network.proxy.type": 1,
            "network.proxy.socks": "127.0.0.1",
            "network.proxy.socks_port": proxy.getsockname()[1],
            "network.proxy.socks5_remote_dns": True,
            "network.proxy.failover_direct": False,
            "network.proxy.allow_bypass": False,
            "network.dns.disabled": True,
            "network.trr.mode": 5,
            "ui.prefersReducedMotion": 1,  # A turning icon would take a core.
        }.items():
            options.set_preference(name, value)
        with Firefox(options, service) as driver:
            driver.set_window_size(1280, 900)
            yield driver


@pytest.fixture
def window(driver):
    """Fails the test on a script's error."""
    faults = []
    handler = driver.script.add_javascript_error_handler(lambda fault: faults.append(fault.text))
    yield Window(driver)
    driver.get("about:blank")
    driver.script.remove_javascript_error_handler(handler)
    assert not faults


def test_a_failure_is_found_and_its_log_read_between_signing_in_and_out(window, history):
    window.sign_in(history.url)
    Select(window.find("[name=status]")).select_by_value("failure")
    window.count("#runs li", 1)
    window.find("[name=q]").send_keys("absent")
    window.count("#runs li", 0)
    window.driver.back()
    window.count("#runs li", 1)
    assert window.find("[name=q]").get_property("value") == ""
    window.find("#runs .name").click()
    window.find("#annotations", "loss is nan")
    window.driver.back()
    assert window.find("[name=status]").get_property("value") == "failure"
    window.driver.back()
    window.count("#runs li", 4)
    assert window.find("[name=status]").get_property("value") == ""

    window.find("#runs .name").click()
    window.find(".side a", "test (2)").click()
    window.find(".line.error", "loss is nan")
    window.find("#find input").send_keys("123")
    window.find("#found", "1 of 1")
    window.find(".found mark", "123")

    def text_of(line):
        window.driver.execute_script("log.scrollTop = arguments[0]", top + 20 * (line - 123))
        return window.find(f'[id="step:2:{line}"] .text')

    top = window.driver.execute_script("return log.scrollTop")
    first = text_of(101)
    start = -first.size["width"] // 2 + 1
    ActionChains(window.driver).move_to_element_with_offset(
        first, start, 0
    ).click_and_hold().perform()
    for line in (110, 140, 170, 200):
        ActionChains(window.driver).move_to_element_with_offset(text_of(line), 60, 0).perform()
    ActionChains(window.driver).release().perform()
    window.press_with_control("c")
    assert window.clipboard().splitlines() == [str(line) for line in range(101, 201)]

    window.find("#sign-out").click()
    window.find("#token")
    assert window.driver.get_cookies() == []


def test_a_workflow_is_dispatched_cancelled_and_rerun(window, project, served):
    project.workflow("""
        on:
          workflow_dispatch:
            inputs:
              model: {type: choice, options: [small, large]}
              dataset: {required: true}
        jobs:
          a:
            runs-on: ubuntu-latest
            steps:
              - run: |
                  echo "got ${{ inputs.model }} ${{ inputs.dataset }}"
                  [ "$GITHUB_RUN_ATTEMPT" != 1 ] || sleep 600
    """)
    window.sign_in(f"{served.url}/dispatch")
    Select(window.find("[data-input=model]")).select_by_value("large")
    window.find("[data-input=dataset]").send_keys("cifar")
    ActionChains(window.driver).double_click(window.find("button", "Run workflow")).perform()
    window.find(".side a[href*='/jobs/']").click()
    window.find(".line", "got large cifar")
    window.find("button", "Cancel run").click()
    window.wait(lambda: alert_is_present()(window.driver)).accept()
    cancelled = window.driver.current_url
    for runs in (2, 3):  # The button works again after Back.
        window.find("button", "Rerun all jobs").click()
        window.wait(lambda: window.driver.current_url != cancelled)
        assert len(served.get("/api/runs")) == runs
        window.driver.back()
