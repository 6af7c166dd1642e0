"""The Track and Records views in a real Chromium."""

import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from playwright.sync_api import expect

from tests.centre.conftest import bench_on
from tests.centre.test_page import MARKUP
from tests.centre.test_records import run, with_fleet
from tests.support.centre import Vehicle, on_day, segment
from tests.support.page import fill_in

# The middles of the patches of "far over limit" on the map's canvas, from west to east, in the page's pixels.
WORST_PATCHES = """(canvas) => {
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  const [box, patches] = [canvas.getBoundingClientRect(), []];
  for (let x = 0; x < canvas.width; x++)
    for (let y = 0; y < canvas.height; y++) {
      const i = 4 * (y * canvas.width + x);
      if (data.slice(i, i + 4).join() !== "255,100,128,255") continue;
      if (!patches.length || x > patches.at(-1).at(-1)[0] + 1) patches.push([]);
      patches.at(-1).push([x, y]);
    }
  const mean = (patch, axis) => patch.reduce((sum, pixel) => sum + pixel[axis], 0) / patch.length;
  return patches.map((patch) => [box.x + mean(patch, 0), box.y + mean(patch, 1)]);
}"""


@contextmanager
def tile_server():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "image/svg+xml")
            self.end_headers()
            self.wfile.write(b'<svg xmlns="http://www.w3.org/2000/svg" width="256" height="256"/>')

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/{{z}}/{{x}}/{{y}}.png"
        server.shutdown()


def test_one_bad_segment_of_a_long_double_track_shows_and_opens(page, tmp_path):
    bad = {("up", 12_300), ("down", 47_100), ("up", 71_700)}
    with tile_server() as tiles, bench_on(tmp_path, tiles=tiles, tiles_credit=MARKUP) as centre:
        for track in ("up", "down"):
            passes = [
                segment(m, on_day(199), 2.1 if (track, m) in bad else 0.7, track=track)
                for m in range(0, 80_000, 100)
            ]
            centre.take(Vehicle(track).batch(*passes))
        page.goto(f"{centre.api.base_url}#track?track=up")
        heading, canvas = page.locator("#segment-summary h2"), page.locator("#track-map canvas")
        expect(page.locator("#heat image")).to_have_count(2)
        expect(page.locator("#track-map .leaflet-tile-loaded").first).to_be_attached()
        expect(page.locator("#track-map .leaflet-control-attribution")).to_have_text(MARKUP)

        patches = page.wait_for_function(
            f"(c) => (p => p.length === 3 && p)(({WORST_PATCHES})(c))", arg=canvas.element_handle()
        )
        patches = patches.json_value()
        assert abs(patches[0][1] - patches[1][1]) > 8
        for (x, y), place in zip(
            patches, ("up · km 12.300", "down · km 47.100", "up · km 71.700"), strict=True
        ):
            page.mouse.click(x + 3, y)
            expect(heading).to_contain_text(place)

        cells = page.locator("#heat .nsewdrag")
        cells.scroll_into_view_if_needed()
        page.wait_for_function("() => document.getElementById('heat').layout.annotations[0]?.x > 71")
        box, heat = cells.bounding_box(), page.evaluate("document.getElementById('heat').data[1]")
        columns = heat["z"][-1]
        assert (box["width"] / len(columns) > 3, columns.count(1.5)) == (True, 2)
        x = box["x"] + (columns.index(1.5) + 0.5) / len(columns) * box["width"]
        page.mouse.click(x, box["y"] + 10)
        expect(heading).to_contain_text("up · km 12.300")
        page.mouse.move(x - 20, box["y"] + 60)
        page.mouse.down()
        page.mouse.move(x + 20, box["y"] + 60, steps=3)
        page.mouse.up()
        page.wait_for_function("() => document.getElementById('heat').data[1].dx === 0.1")

        page.get_by_label("Go to km").fill("500")
        page.get_by_role("button", name="Go", exact=True).click()
        expect(page.locator("#go-to-problem")).to_have_text("up is known from km 0.000 to km 80.000.")
        page.get_by_label("Go to km").fill("33.35")
        page.get_by_role("button", name="Go", exact=True).click()
        expect(heading).to_contain_text("up · km 33.300")
        expect(page.locator("#track-map")).to_contain_text("km 33.500")


def test_a_place_typed_while_the_network_loads_is_not_refused(page, centre):
    with_fleet(centre)
    held, go = [], page.get_by_role("button", name="Go", exact=True)
    page.route("**/api/map*", lambda request: held.append(request), times=1)
    with page.expect_request("**/api/map*"):
        page.goto(f"{centre.api.base_url}#track?track=up")
    page.get_by_label("Go to km").fill("0.15")
    expect(go).to_be_disabled()
    held[0].continue_()
    go.click()
    expect(page.locator("#segment-summary h2")).to_contain_text("km 0.100 to")


def test_a_misspelt_run_is_previewed_renamed_imported_and_withdrawn(page, centre):
    with_fleet(centre)
    centre.api.post("/api/maintenance", json={"track": "up", "start_m": 0, "end_m": 100}).raise_for_status()
    page.goto(f"{centre.api.base_url}#records")
    fill_in(page, "Correct", {"To km": "0.25", "Reason": MARKUP}, "Correct")
    expect(page.locator("#work")).to_contain_text("km 0.000 to km 0.250")
    page.get_by_role("button", name="Recording-car segments").click()
    file = {"name": "run.csv", "mimeType": "text/csv", "buffer": run(10, track="upp").encode()}
    page.get_by_label("File", exact=True).set_input_files(file)
    page.get_by_role("button", name="Preview").click()
    page.get_by_label("“upp” is").select_option("the track up")
    # Its median is too high for any track.
    page.get_by_role("dialog").get_by_label("The scale").select_option("true")
    page.get_by_role("button", name="Import", exact=True).click()
    expect(page.get_by_role("dialog")).to_have_count(1)
    expect(page.get_by_role("dialog")).to_contain_text(re.compile("New12.*times what other passes do"))
    assert centre.api.read("imports")["imports"] == []
    page.get_by_role("dialog").get_by_label("The scale").select_option("true")
    page.get_by_role("button", name="Import", exact=True).click()
    expect(page.locator("#imported")).to_have_text(
        "Imported 12 rows from run.csv; 0 already known, 0 refused."
    )
    expect(page.locator("#imports")).to_contain_text("run.csv")
    fill_in(page, "Withdraw", {"Reason": MARKUP}, "Withdraw")
    expect(page.locator("#imports")).to_contain_text(f"Withdrawn by local operator: {MARKUP}")
