// A chart over time, drawn by uPlot.

import { html } from "lit-html";
import uPlot from "uplot";

/** @typedef {{label: string, color: "accent" | "good" | "warn" | "quiet", values: (number | null)[]}} Series */
/** @typedef {{times: string[], series: Series[], format: (n: number) => string, top?: number, unit?: number}} Plot */

const darkTheme = matchMedia("(prefers-color-scheme: dark)");
const roundSteps = [1, 10, 100, 1e3, 1e4, 1e5, 1e6].flatMap((power) => [power, 2 * power, 5 * power]);

class Chart extends HTMLElement {
  /** @type {Plot | undefined} */
  #plot;
  /** @type {uPlot | undefined} */
  #drawn;
  #resizes = new ResizeObserver(() => this.#draw());
  #repaint = () => this.#drawn?.redraw();

  /** @param {Plot} plot */
  set plot(plot) {
    this.#plot = plot;
    this.#draw();
  }

  connectedCallback() {
    this.#resizes.observe(this);
    darkTheme.addEventListener("change", this.#repaint);
  }

  disconnectedCallback() {
    this.#resizes.disconnect();
    darkTheme.removeEventListener("change", this.#repaint);
    this.#drawn?.destroy();
    this.#drawn = undefined;
  }

  #draw() {
    const plot = this.#plot;
    const size = { width: this.clientWidth, height: this.clientHeight };
    if (!plot || size.width === 0) return;
    this.#drawn ??= new uPlot({ ...size, ...this.#options(plot) }, undefined, this);
    this.#drawn.setSize(size);
    this.#drawn.setData([plot.times.map((time) => Date.parse(time) / 1000), ...plot.series.map((s) => s.values)]);
  }

  /**
   * @param {Plot} plot
   * @returns {Omit<uPlot.Options, "width" | "height">}
   */
  #options({ series, format, top, unit = 1 }) {
    const color =
      (/** @type {string} */ name, opacity = "") =>
      () =>
        getComputedStyle(this).getPropertyValue(`--${name}`) + opacity;
    const axis = { stroke: color("quiet"), font: "12px system-ui", ticks: { show: false } };
    const clock = (/** @type {uPlot} */ chart, /** @type {number[]} */ times) => {
      const seconds = (chart.scales.x.max ?? 0) - (chart.scales.x.min ?? 0);
      /** @type {Intl.DateTimeFormatOptions} */
      const style = seconds > 3 * 86_400 ? { month: "short", day: "numeric" } : { timeStyle: "short" };
      if (seconds < 360) style.timeStyle = "medium";
      return times.map((time) => new Date(1000 * time).toLocaleString(undefined, style));
    };
    return {
      legend: { show: false },
      cursor: { show: false },
      scales: { y: { range: (_chart, _least, most) => [0, top ?? Math.max(1.1 * most, unit)] } },
      axes: [
        { ...axis, size: 26, space: 110, grid: { show: false }, values: clock },
        {
          ...axis,
          size: 58,
          incrs: roundSteps.map((step) => step * unit),
          grid: { stroke: color("line"), width: 1 },
          values: (_chart, values) => values.map(format),
        },
      ],
      series: [
        {},
        ...series.map((s) => ({
          stroke: color(s.color),
          fill: s.color === "quiet" ? undefined : color(s.color, "1f"),
          width: 2,
          points: { show: false },
          paths: uPlot.paths.stepped?.({ align: 1 }),
        })),
      ],
    };
  }
}

customElements.define("time-chart", Chart);

/**
 * The legend gives the latest values in words, for those who cannot see the lines.
 * @param {string} title
 * @param {Plot} plot
 */
export function chart(title, plot) {
  const legend = plot.series.map(({ label, color, values }) => {
    const latest = values.at(-1);
    return html`<span class="key ${color}">${label} <b>${latest == null ? "unknown" : plot.format(latest)}</b></span>`;
  });
  const lines =
    plot.times.length < 2
      ? html`<p class="plot empty">The chart begins in a few seconds.</p>`
      : html`<time-chart class="plot" aria-hidden="true" .plot=${plot}></time-chart>`;
  return html`<figure class="card"><figcaption><b>${title}</b>${plot.times.length ? legend : ""}</figcaption>${lines}</figure>`;
}
