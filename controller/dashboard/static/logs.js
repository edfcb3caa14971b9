// A deployment's live log.

import { get, poll } from './api.js';
import { h } from './dom.js';
import { plain } from './format.js';

const keptLines = 2000;
const longestLine = 4000;

// followLogs returns a function that starts following, and returns the card in which the lines appear.
export const followLogs = (name, signal) => (record) => {
  const lines = h('div.log', { tabindex: 0, role: 'log', 'aria-live': 'off', 'aria-label': 'Log lines' });
  const state = h('span.muted.small');
  const sift = (line) => { line.hidden = !line.textContent.toLowerCase().includes(search.value.toLowerCase()); };
  const search = h('input', { type: 'search', placeholder: 'Filter lines', 'aria-label': 'Filter the log', oninput: () => [...lines.children].forEach(sift) });
  let cursor;

  function append(entries) {
    const atEnd = lines.scrollHeight - lines.scrollTop - lines.clientHeight < 24; // scrolling up stops it following
    for (const [replica, text, remark] of entries.slice(-keptLines)) {
      const shown = text.length > longestLine ? `${text.slice(0, longestLine)}…` : text;
      const line = h('div', h('span.faint', replica), h(remark ? 'em' : 'span', plain(shown)));
      sift(line);
      lines.append(line);
    }
    while (lines.children.length > keptLines) lines.firstChild.remove();
    if (atEnd) lines.scrollTop = lines.scrollHeight;
  }

  async function read() {
    const batch = await get(`${name}/logs/follow`, signal, cursor ? { cursor, wait: '20s' } : { lines: 100 });
    cursor = batch.cursor;
    const { failure } = batch;
    append([
      ...(batch.items ?? []).flatMap(({ replica, lines: texts, gap, ended, problem }) => [
        gap && [replica, 'some lines may be missing here', true],
        ...(texts ?? []).map((text) => [replica, text]),
        problem && [replica, problem, true],
        ended && [replica, 'this replica has ended', true],
      ]),
      ...(failure ? [['', `${failure.message}; its last lines follow`, true], ...(failure.log ?? []).map((text) => ['', text])] : []),
    ].filter(Boolean));
    state.textContent = record.disable_container_logging ? 'disable_container_logging is set' : batch.omitted ? `live, but for ${batch.omitted} replicas` : 'live';
    return 250;
  }

  const report = (error) => { if (error) state.textContent = error.final ? error.message : 'reconnecting'; };
  poll(signal, read, report).catch(report);
  return h('section.card', { id: 'logs' }, h('div.toolbar', h('h2', 'Logs'), state, search), lines);
};
