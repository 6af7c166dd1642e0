// The engineer's view of the track: the map, the heat map and one segment's history.

import { get, getIfAny } from "./api.js";
import { drawHistory, showMessage } from "./charts.js";
import { $, action, facts, h, show, soft, useStyles, view, warning } from "./dom.js";
import { age, amount, day, indicator, km, segmentLink } from "./format.js";
import { HeatMap } from "./heat_map.js";
import { recordMaintenance, stretch } from "./maintenance.js";
import { NetworkMap } from "./map.js";
import { figure, placeLabel, typedMetres, unitName } from "./units.js";

useStyles("track.css");

const RELOAD_MS = 15000;
// Going to a place shows this much of the heat map on either side.
const AROUND_M = 2500;
const mapPanel = h("section", { id: "track-map", class: "panel map" });
const heatChart = h("div", { id: "heat", class: "chart tall" });
const [map, heatMap] = [new NetworkMap(mapPanel), new HeatMap(heatChart)];
const goButton = h("button", { disabled: true }, "Go");
let shown = { key: null, at: 0 };

const isOver = (segment) => segment.limit_mm && segment.sd_mm > segment.limit_mm;
const notDue = (segment) => (segment.passes > 1 ? "not in sight" : "no trend yet");
const middleM = (segment) => (segment.start_m + segment.end_m) / 2;

function latestReading({ name, value, time }) {
  const { label, unit } = indicator(name);
  return [label, [amount(value, unit), soft(", ", age(time))]];
}

function segmentSummary(segment) {
  if (!segment) return h("h2", {}, "Segment history and forecast");
  const { forecast } = segment;
  const { label, unit } = indicator("sd_mm");
  const withError = (value, error) =>
    `${figure(value, unit, 2)} ± ${figure(error, unit, 2)} ${unitName(unit)}`;
  const range =
    forecast?.limit_earliest &&
    ` (${day(forecast.limit_earliest)} to ${day(forecast.limit_latest) ?? "not in sight"})`;
  const date = segment.limit_date ? `${day(segment.limit_date)}${range || ""}` : notDue(segment);
  const season = segment.limit_season && soft(` only in ${segment.limit_season}`);
  const record = () => recordMaintenance(segment.track, segment.start_m, segment.end_m);
  return [
    h("div", { class: "bar" }, h("h2", {}, stretch(segment)), action("Record maintenance", record, "quiet")),
    facts({
      [label]: segment.sd_mm == null ? segment.status : withError(segment.sd_mm, segment.sd_error_mm),
      Growth:
        segment.rate_error_mm_per_year &&
        `${withError(segment.rate_mm_per_year, segment.rate_error_mm_per_year)}/year`,
      Passes: segment.passes,
      Measured: segment.time && age(segment.time),
      Due: [isOver(segment) ? warning("over limit") : date, season],
      ...Object.fromEntries(segment.indicators.map(latestReading)),
    }),
  ];
}

// Without a track in the address, it is the network's worst segment.
async function chosenPlace(values) {
  if (values.has("track"))
    return { track: values.get("track"), chainage_m: values.has("m") ? Number(values.get("m")) : null };
  const [worst] = (await get("segments", { order: "worst", limit: 1 })).segments;
  return { track: worst?.track, chainage_m: worst ? middleM(worst) : null };
}

async function refresh({ values }) {
  const key = values.toString();
  const isNew = key !== shown.key;
  if (!isNew && Date.now() - shown.at < RELOAD_MS) return;
  const mine = { key, at: 0 };
  shown = mine;
  const [place, { alerts }] = await Promise.all([
    chosenPlace(values),
    get("alerts", { list: "control", limit: 300 }),
  ]);
  if (mine !== shown) return;
  const { track, chainage_m: chainageM } = place;
  const [network, segment] = await Promise.all([
    map.refresh(alerts, chainageM == null ? null : place),
    chainageM == null ? null : getIfAny("segment", place),
    heatMap.show(track, chainageM),
  ]);
  if (mine !== shown) return;
  // Only now, so that a failed load is tried again.
  mine.at = Date.now();
  const names = network.tracks.map((one) => one.track);
  show($("track-choice"), names, () => names.map((value) => h("option", { value }, value)));
  if (track) $("track-choice").value = track;
  // Until the tracks are known, any place would be refused.
  goButton.disabled = false;
  show($("segment-summary"), segment, segmentSummary);
  if (chainageM == null) return showMessage($("segment"), "Choose a segment on the map or the heat map.");
  if (isNew && values.has("m")) map.goTo(place, false);
  await drawHistory($("segment"), segment);
}

addEventListener("changed", () => {
  shown.at = 0;
  map.reloadAt = 0;
});

function chooseTrack({ target }) {
  map.showTrack(target.value);
  location.hash = `#track?${new URLSearchParams({ track: target.value })}`;
}

// A place off the track is refused, since the map would otherwise not move and give no reason.
async function goTo(event) {
  event.preventDefault();
  const [track, metres] = [$("track-choice").value, Math.round(await typedMetres($("go-to-km").value))];
  const { lines = [], runs = [] } = map.network.tracks.find((one) => one.track === track) ?? {};
  const spans = [...lines.map(({ chainage_m: along }) => [along[0], along.at(-1)]), ...runs];
  const [fromM, toM] = spans.reduce(
    ([low, high], [from, to]) => [Math.min(low, from), Math.max(high, to)],
    [Infinity, -Infinity],
  );
  const isOn = fromM <= metres && metres <= toM;
  const extent = spans.length
    ? `${track} is known from ${km(fromM)} to ${km(toM)}.`
    : "No place on this track is known.";
  $("go-to-problem").textContent = isOn ? "" : extent;
  if (!isOn) return;
  map.goTo({ track, chainage_m: metres }, true);
  heatMap.track = track;
  heatMap.zoom([metres - AROUND_M, metres + AROUND_M]);
  location.hash = segmentLink(track, metres);
}

const element = view(
  "track-view",
  h(
    "form",
    { id: "go-to", onsubmit: goTo },
    h("label", {}, "Track ", h("select", { id: "track-choice", onchange: chooseTrack })),
    h("label", {}, placeLabel("Go to"), " ", h("input", { id: "go-to-km", maxlength: 40, required: true })),
    goButton,
    h("span", { id: "go-to-problem", class: "warning", role: "status" }),
  ),
  mapPanel,
  h(
    "section",
    { class: "panel" },
    h(
      "div",
      { class: "bar" },
      h("h2", {}, "Condition by distance and week"),
      h("button", { class: "quiet", onclick: () => heatMap.zoom(null) }, "Whole track"),
    ),
    heatChart,
    h(
      "p",
      { class: "soft" },
      "Each column's worst segment, as a share of its limit. Hatched is not measured, and dimmed is partly so. Drag to zoom, click for the segment.",
    ),
  ),
  h(
    "section",
    { class: "panel" },
    h("div", { id: "segment-summary" }),
    h("div", { id: "segment", class: "chart" }),
  ),
);
export const views = [{ name: "track", label: "Track", element, refresh }];
