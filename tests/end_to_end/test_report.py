"""The page that `hone report` writes, as Chromium shows it."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from harness.steps import matmul, records, refusal, write

WORKLOAD = matmul(40, 56, 24).workload
# Runs after the page, and leaves its findings as the only text.
PROBE = """<script>
const all = selector => [...document.querySelectorAll(selector)];
const boxOf = element => element.getBoundingClientRect();
const within = (box, frame) => box.left >= frame.left - 1 && box.right <= frame.right + 1 &&
    box.top >= frame.top - 1 && box.bottom <= frame.bottom + 1;
document.body.textContent = JSON.stringify({
  paper: getComputedStyle(document.body).backgroundColor,
  fetched: performance.getEntriesByType("resource").length,
  elements: [...new Set(all("body *").map(each => each.localName))],
  dots: all("svg").map(chart => chart.querySelectorAll("circle, rect").length),
  spilled: all("svg > *").filter(each => each.localName != "text" || each.textContent)
      .filter(each => !within(boxOf(each), boxOf(each.parentNode)))
      .length,
  cells: all("td").map(each => each.textContent),
  listings: all("pre").map(each => each.textContent),
}).replaceAll("<", "\\\\u003c").replaceAll(">", "\\\\u003e").replaceAll("&", "\\\\u0026");
</script>"""


def shown(*flags):
    page = Path(write("probed.html", Path("report.html").read_text() + PROBE)).absolute()
    browser = ["chromium", "--headless", "--no-sandbox", "--disable-background-networking"]
    browser += ["--host-resolver-rules=MAP * ~NOTFOUND", "--user-data-dir=profile", *flags]
    dom = subprocess.run(
        [*browser, "--dump-dom", page.as_uri()], capture_output=True, text=True, check=True
    ).stdout
    return json.loads(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1].removesuffix("\n"))


@pytest.fixture(scope="module")
def tuned(hone):
    hone.text("tune", *WORKLOAD, "--trials", 6)
    hone.text("tune", *WORKLOAD, "--trials", 2, "--threads", 1, "--cache=cold")
    return hone


def test_a_job_is_shown_whole_in_light_and_in_dark(tuned):
    tuned.text("report", 1, "-o", "report.html")
    light, dark = shown(), shown("--force-dark-mode")
    assert (light.pop("paper"), dark.pop("paper")) == ("rgb(255, 255, 255)", "rgb(22, 24, 29)")
    assert light == dark
    assert (light["fetched"], light["spilled"]) == (0, 0)
    assert light["dots"] == [0, len(records(tuned, "--job=1")), 2]
    assert {"warm cache", "cold cache"} <= set(light["cells"])
    assert light["listings"] == [
        tuned.text("show", *WORKLOAD, "--as", form) for form in ("schedule", "loops")
    ]
    assert "roof was timed" in Path("report.html").read_text()


def test_a_workload_or_nothing_means_the_last_job_that_fits(tuned):
    assert ". Job 2." in tuned.text("report", "-o", "/dev/stdout")
    assert ". Job 1." in tuned.text("report", *WORKLOAD, "--cache=warm", "-o", "/dev/stdout")
    assert "no job '9'" in refusal(tuned, "report", 9, "-o", "report.html")
    untuned = tuned.attempt("report", *matmul(1, 2, 3).workload, "-o", "report.html")
    assert untuned.returncode == 1 and not Path("report.html").exists()


def test_a_detached_device_has_no_roof_and_its_name_stays_text(tuned, fresh):
    text = tuned.text("records", "export", "--job=1", "-o", "/dev/stdout")
    device = json.loads(text.splitlines()[1])["device"]
    name = "<img src=x>&amp;"
    text = text.replace(device["fingerprint"], "far").replace(f'"{device["name"]}"', f'"{name}"')
    fresh.text("records", "import", write("far.jsonl", text))
    fresh.text("report", "-o", "report.html")
    page = shown()
    assert name in page["cells"] and "img" not in page["elements"]
    assert "could not be timed" in Path("report.html").read_text()
