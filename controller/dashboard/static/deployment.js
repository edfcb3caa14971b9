// One deployment's page.

import { whatCost, whyReplicas, whySlow } from './answers.js';
import { get, poll } from './api.js';
import { h, render } from './dom.js';
import { apart, duration, id, moment, plain, project, seconds, sentence, sum } from './format.js';
import { charts } from './history.js';
import { followLogs } from './logs.js';
import { badge, card, choices, table, twoLines } from './parts.js';

const spans = [['15m', '15 min'], ['1h', '1 hour'], ['6h', '6 hours'], ['24h', '24 hours']];
const shownDecisions = 8;
const shownReplicas = 50;

let span = '1h';

export async function showDeployment(main, name, signal, report) {
  const [top, alerts, answers, picker, plots, lists] = [h('div'), h('div'), h('div.answers'), h('div.toolbar'), h('div.charts'), h('div.columns')];
  const logs = followLogs(name, signal);
  let history, picked;

  function drawCharts() {
    const choose = (chosen) => {
      span = chosen;
      drawCharts();
      readHistory().then(drawCharts, () => {}); // the next refresh reports a failure
    };
    render(picker, h('h2', 'History'), choices('How far back', spans, span, choose));
    render(plots, charts(history, picked, (time) => {
      picked = time;
      drawCharts();
    }));
  }

  async function readHistory() {
    const asked = span;
    const reply = await get(`${name}/history`, signal, { span: asked });
    if (asked === span) history = reply;
  }

  async function refresh() {
    const [record, live, decisions, usage] = await Promise.all([
      get(name, signal), get(`${name}/live`, signal), get(`${name}/decisions`, signal, { page_size: 1000 }), get(`${name}/usage`, signal), readHistory(),
    ]);
    document.title = `${live.title} · Ebb`;
    render(top, heading(record, live));
    render(alerts, notices(record.status ?? {}, live));
    render(answers, whyReplicas(live), whySlow(live), whatCost(live, usage.items));
    drawCharts();
    render(lists, decisionList(decisions.items.toReversed()), replicaList(live, record.status?.last_start));
    if (!top.isConnected) main.replaceChildren(top, alerts, answers, picker, plots, lists, logs(record));
    return Math.min(Math.max(seconds(history.step), 1), 3) * 1000;
  }

  await poll(signal, refresh, report);
}

function heading(record, live) {
  const { machine } = live;
  const fact = (label, value) => value && h('div', h('dt', label), h('dd', value));
  const countdown = (time, condition = '') => time && `in ${apart(live.time, time)}${condition}`;
  const accelerators = machine.accelerator_count ? ` with ${machine.accelerator_count * (machine.gpu_millis ?? 1000) / 1000} ${machine.accelerator_type}` : '';
  return [
    h('nav.muted', { 'aria-label': 'Breadcrumb' }, h('a', { href: '#/' }, 'Overview'), ` / ${project(live.name)} / ${live.name.split('/')[5]} / ${id(live.name)}`),
    h('div.title',
      h('div', h('h1', live.title), badge(live.health)),
      h('dl', { id: 'facts' },
        fact('Model', id(live.model)),
        fact('Machine', machine.machine_type + accelerators + (record.spot ? ', spot' : '')),
        fact('Pools', (record.pools ?? record.default_pools ?? ['local']).join(', ')),
        fact('Traffic', `${live.traffic_percent}%`),
        fact('Sleeps', !live.load?.open && countdown(live.sleep_time, ' if idle')),
        live.health === 'expired'
          ? fact('Expired', moment(live.expire_time))
          : fact('Expires', countdown(live.expire_time) || countdown(live.undeploy_time, ' if idle')))),
  ];
}

function notices({ notes = [], last_failure: failure }, live) {
  const tone = { down: 'bad', degraded: 'warn' }[live.health] ?? 'quiet';
  return [
    h('div', { id: 'status' }, live.message && h(`p.notice.${tone}`, live.message), notes.map((note) => h('p.notice.warn', sentence(note)))),
    failure && h('details.notice.quiet', { id: 'failure' },
      h('summary', `${apart(failure.time, live.time)} ago, ${failure.message}`),
      h('pre', { tabindex: 0 }, plain(failure.log?.join('\n') ?? 'It wrote nothing.'))),
  ];
}

function decisionList(decisions) {
  const entry = (d) => h('li',
    h('time.muted', { datetime: d.time }, moment(d.time)),
    h(`span.badge.${d.to > d.from ? 'busy' : d.to < d.from ? 'quiet' : 'warn'}`, d.to === d.from ? d.limit ?? 'held' : `${d.from} → ${d.to}`),
    h('span', d.reason));
  const older = decisions.slice(shownDecisions);
  return card('decisions', 'Decisions',
    decisions.length ? h('ol', decisions.slice(0, shownDecisions).map(entry)) : h('p.muted', 'None yet.'),
    older.length > 0 && h('details', h('summary', `${older.length} older`), h('ol', older.map(entry))));
}

const waits = [['host', 'host', 'third'], ['image', 'image', 'second'], ['load', 'model load', 'first']];
const total = (start) => sum(waits, ([key]) => seconds(start[key]));

function startBar(start, longest) {
  const told = waits.map(([key, label]) => `${label} ${duration(seconds(start[key]))}`).join(', ');
  return h('div.split', { role: 'img', title: told, 'aria-label': told },
    waits.map(([key, , tone]) => seconds(start[key]) > 0 && h(`i.${tone}`, { style: `width: ${(seconds(start[key]) / longest) * 100}%` })));
}

function replicaList(live, lastStart) {
  const replicas = live.replicas.toSorted((a, b) => (a.phase === 'ready') - (b.phase === 'ready'));
  const longest = Math.max(...replicas.map((r) => total(r.start)));
  const detail = (r) => r.message || (r.awaits && `waits for the ${waits.find(([key]) => key === r.awaits)[1]}`);
  return card('replicas', 'Replicas',
    lastStart && h('div', { id: 'last-start' },
      h('ul.legend', h('li', 'Latest start ', h('b', duration(total(lastStart)))),
        waits.map(([key, label, tone]) => h(`li.${tone}`, h('i'), `${label} `, h('b', duration(seconds(lastStart[key])))))),
      startBar(lastStart, total(lastStart))),
    replicas.length === 0 ? h('p.muted', 'None runs.') : table(['Replica', 'Status', 'Start', 'Age>', 'Requests>'], replicas.slice(0, shownReplicas).map((r) => [
      twoLines(h('code', r.id), `${r.pool} · ${id(r.model)}`),
      [badge(r.phase), detail(r) && h('div.muted.small', detail(r))],
      [h('div.small', duration(total(r.start))), startBar(r.start, longest)],
      apart(r.create_time, live.time),
      `${r.in_flight}`,
    ])),
    replicas.length > shownReplicas && h('p.muted', `And ${replicas.length - shownReplicas} more.`));
}
