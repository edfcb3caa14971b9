// The first page: endpoints, pools and quota.

import { get, poll } from './api.js';
import { sparkline } from './chart.js';
import { h, render } from './dom.js';
import { apart, count, duration, id, money, number, project, sum } from './format.js';
import { badge, blank, card, choices, table, twoLines } from './parts.js';
import { welcome } from './welcome.js';

// Only a page of rows is ever drawn, however many there are.
const pageSize = 50;

const troubled = (row) => row.health === 'down' || row.health === 'degraded';
const resting = (row) => !row.health || row.health === 'asleep' || row.health === 'expired';
const groups = {
  all: ['All', () => true],
  troubled: ['Need attention', troubled],
  awake: ['Awake', (row) => !resting(row)],
  asleep: ['Asleep', (row) => row.health === 'asleep'],
};

// It outlasts the page, so that coming back from a deployment finds the list as it was left.
const view = { words: '', group: 'all', page: 0 };

export function showOverview(main, signal, report) {
  const [top, filters, list, bottom] = [h('div'), h('div'), h('div'), h('div.columns')];
  let overview, rows;

  const change = (to) => {
    Object.assign(view, { page: 0 }, to);
    draw();
  };
  const search = h('input', {
    type: 'search', value: view.words, placeholder: 'Filter by name, model or project', 'aria-label': 'Filter the endpoints',
    oninput: () => change({ words: search.value }),
  });
  const endpoints = h('section.card', { id: 'endpoints' }, h('div.toolbar', h('h2', 'Endpoints'), filters, search), list);

  function draw() {
    const deployed = rows.filter((row) => row.health);
    endpoints.hidden = deployed.length === 0;
    render(top, deployed.length ? [h('h1.hidden', 'Overview'), totals(overview, deployed)] : welcome());
    const labels = Object.entries(groups).map(([key, [label, test]]) => [key, [label, h('span.tally', number(rows.filter(test).length))]]);
    render(filters, choices('Show', labels, view.group, (group) => change({ group })));
    const words = view.words.toLowerCase().split(/[\s/]+/);
    render(list, listing(rows.filter(groups[view.group][1]).filter((row) => words.every((w) => row.text.includes(w))), overview.time, change));
    render(bottom, pools(overview.pools), quotas(overview.quotas));
    if (!top.isConnected) main.replaceChildren(top, endpoints, bottom);
  }

  return poll(signal, async () => {
    overview = await get('overview', signal);
    rows = flatten(overview.endpoints);
    draw();
    return rows.length > 200 ? 5000 : 2000;
  }, report);
}

// flatten returns a row for each deployment, and for each endpoint that has none. Trouble comes first, and what rests last.
function flatten(endpoints) {
  const rank = (row) => (troubled(row) ? 0 : resting(row) ? 2 : 1);
  return endpoints
    .flatMap((endpoint) => (endpoint.deployments.length ? endpoint.deployments : [{}]).map((d) => ({
      ...d, endpoint,
      text: [project(endpoint.name), id(endpoint.name), endpoint.display_name, d.title, id(d.model ?? ''), id(d.name ?? '')].join(' ').toLowerCase(),
    })))
    .sort((a, b) => rank(a) - rank(b));
}

function totals(overview, deployed) {
  const tile = (label, figure, detail) => h('div.card', h('dt', label), h('dd.figure', figure), h('dd.muted.small', detail));
  const bad = deployed.filter(troubled).length;
  const failing = sum(deployed, (d) => d.load?.error_rate);
  const cost = sum(overview.pools, (p) => p.hourly_cost);
  const priced = overview.pools.some((p) => p.priced);
  return h('dl.tiles',
    tile('Deployments', number(deployed.length),
      bad ? h('span.alarm', `${number(bad)} ${bad === 1 ? 'needs' : 'need'} attention`) : `on ${count(overview.endpoints.length, 'endpoint')}`),
    tile('Replicas ready', number(sum(deployed, (d) => d.ready)), `of ${number(sum(deployed, (d) => d.target))} wanted`),
    tile('Requests a second', number(sum(deployed, (d) => d.load?.request_rate)), failing ? h('span.alarm', `${number(failing)} fail`) : 'none fail'),
    tile('Cost an hour', priced ? money(cost) : '–', priced ? 'of what runs now' : 'no pool has hourly_prices'));
}

function listing(rows, now, change) {
  if (rows.length === 0) return h('p.nothing', 'Nothing matches.');
  const last = Math.ceil(rows.length / pageSize) - 1;
  const page = Math.min(view.page, last);
  const shown = rows.slice(page * pageSize, (page + 1) * pageSize);
  const turn = (label, to) => h('button', { type: 'button', disabled: to < 0 || to > last, onclick: () => change({ page: to }) }, label);
  return [
    table(['Endpoint', 'Model', 'Status', 'Replicas>', 'Requests/s>', 'p95>', 'Queue>', 'Cost/h>'], shown.map((row) => cells(row, now))),
    last > 0 && h('nav.pager', { 'aria-label': 'Pages' },
      h('span.muted', `${number(page * pageSize + 1)}–${number(page * pageSize + shown.length)} of ${number(rows.length)}`),
      turn('Previous', page - 1), turn('Next', page + 1)),
  ];
}

function cells(row, now) {
  const { endpoint, load = {} } = row;
  const name = endpoint.display_name || id(endpoint.name);
  if (!row.health) return [twoLines(name, project(endpoint.name)), h('span.muted', 'Nothing is deployed'), '', '', '', '', '', ''];
  const expiry = row.expire_time && row.health !== 'expired' && `expires in ${apart(now, row.expire_time)}`;
  const detail = row.message || expiry;
  return [
    twoLines(h('a.cover', { href: `#/${row.name}`, 'aria-label': `${name}: ${row.title}` }, name), project(endpoint.name)),
    twoLines(row.title, `version ${row.model.split('@')[1]}${row.traffic_percent === 100 ? '' : ` · ${row.traffic_percent}% of traffic`}`),
    [badge(row.health), detail && h('div.muted.small.clip', detail)],
    twoLines(`${row.ready} / ${row.target}`, row.min === row.max ? 'fixed' : `${row.min} to ${row.max}`),
    row.trend || load.request_rate ? h('span.trend', row.trend && sparkline(row.trend), h('span', number(load.request_rate))) : blank(),
    load.latency_seconds ? duration(load.latency_seconds.p95) : blank(),
    load.queued ? number(load.queued) : blank(),
    row.hourly_cost ? money(row.hourly_cost) : blank(),
  ];
}

const poolKinds = { local: "the controller's machine", hosts: 'own servers', compute_engine: 'Compute Engine', kubernetes: 'Kubernetes' };

const pools = (all) => card('pools', 'Pools', table(['Pool', 'Replicas>', 'vCPUs>', 'GPUs>', 'Cost/h>'], all.map((p) => [
  twoLines(id(p.name), poolKinds[p.kind]),
  p.max_replicas ? `${number(p.replicas)} of ${number(p.max_replicas)}` : number(p.replicas),
  number(p.vcpus),
  p.gpus ? number(p.gpus) : blank(),
  p.priced ? money(p.hourly_cost) : blank(),
])));

function quotas(all) {
  if (all.length === 0) return card('quota', 'Quota', h('p.muted', 'No project has a limit. An ', h('code', 'ebb_quota'), ' sets one.'));
  const share = (q) => (q.limit ? Math.min(q.used / q.limit, 1) : 1);
  return card('quota', 'Quota', table(['Resource', 'Share', 'In use>'], all.map((q) => [
    twoLines(q.resource, q.project),
    h(`div.meter${share(q) === 1 ? '.full' : ''}`, { role: 'img', 'aria-label': `${Math.round(share(q) * 100)}%` }, h('i', { style: `width: ${share(q) * 100}%` })),
    `${number(q.used)} of ${number(q.limit)}`,
  ])));
}
