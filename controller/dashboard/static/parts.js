// Pieces that more than one page uses.

import { h } from './dom.js';

const tones = {
  serving: 'good', ready: 'good',
  scaling: 'busy', updating: 'busy', starting: 'busy',
  degraded: 'warn', unhealthy: 'bad', down: 'bad',
};

export const badge = (word) => h(`span.badge.${tones[word] ?? 'quiet'}`, word);

export const card = (id, title, ...body) => h('section.card', { id }, h('h2', title), body);

// table takes a heading for each column. One that ends in ">" is of numbers, and is set to the right.
export function table(headings, rows) {
  const align = (i) => (headings[i].endsWith('>') ? '.right' : '');
  return h('div.scroll', h('table',
    h('thead', h('tr', headings.map((text, i) => h(`th${align(i)}`, { scope: 'col' }, text.replace('>', ''))))),
    h('tbody', rows.map((cells) => h('tr', cells.map((cell, i) => h(`td${align(i)}`, cell)))))));
}

// twoLines is a name with a fainter line beneath it.
export const twoLines = (first, second) => [h('div.name', first), second && h('div.muted.small', second)];

export const blank = () => h('span.faint', '–');

// choices is a row of buttons of which one is pressed. Each option is a value and its label.
export const choices = (label, options, chosen, choose) => h('div.choices', { role: 'group', 'aria-label': label },
  options.map(([value, text]) => h('button', { type: 'button', value, 'aria-pressed': `${value === chosen}`, onclick: () => choose(value) }, text)));

export const panel = (title, ...body) => h('section.card.panel', h('h1', title), body);
