// A query's observers, or a stream's bindings.

import { change, get, Refusal } from "./api.js";
import { badge, button, card, choice, dialog, el, field, show, table, waiting } from "./dom.js";
import { count } from "./format.js";

/** @import { Connector } from "./types" */

const brokerField = () =>
  field(
    "Broker",
    el("input", { name: "broker", type: "password", autocomplete: "off" }),
    "For Kafka, HOST:PORT. For MQTT, mqtt://USER:PASSWORD@HOST. For RabbitMQ, amqp://USER:PASSWORD@HOST/VHOST, or nothing for the cluster's own.",
  );
const keyField = (/** @type {string} */ hint) => field("Routing key", el("input", { name: "routingKey" }), hint);
const targetField = (/** @type {string} */ label) =>
  field(label, el("input", { name: "target", required: true, spellcheck: "false" }));

/** @type {[string, string][]} */
const TOPICS = [
  ["kafka", "A Kafka topic"],
  ["mqtt", "An MQTT topic"],
];

/** A dialog's values as the fields of a request. @param {Record<string, string>} values */
function fieldsOf({ kind, target, ...rest }) {
  if (!TOPICS.some(([name]) => name === kind)) return { [kind]: target, ...rest };
  const { broker, ...others } = rest;
  return { [kind]: broker, topic: target, ...others };
}

const KINDS = {
  observer: {
    title: "Observers",
    add: "Add an observer",
    end: "Destination",
    empty: "None. An observer pushes each result to a callback, Kafka, MQTT or RabbitMQ.",
    fields: () => [
      field(
        "Send results to",
        choice("kind", [["callbackUrl", "A callback"], ["exchange", "An exchange"], ["queue", "A queue"], ...TOPICS]),
      ),
      targetField("Its URL or name"),
      keyField("For an exchange. By default, the query's name."),
      brokerField(),
    ],
  },
  binding: {
    title: "Bindings",
    add: "Add a binding",
    end: "Source",
    empty: "None. A binding feeds this stream from Kafka, MQTT or RabbitMQ.",
    fields: () => [
      field("Read from", choice("kind", [["queue", "A queue"], ["exchange", "An exchange"], ...TOPICS])),
      targetField("Its name"),
      keyField("For an exchange. By default, #."),
      field(
        "Time messages",
        choice("time", [
          ["", "As the stream is timed"],
          ["arrival", "By arrival"],
          ["timestamp", "By their timestamp"],
          ["data", "By their data"],
        ]),
      ),
      brokerField(),
    ],
  },
};

/** @param {"observer" | "binding"} kind @param {string} owner the path of its query or stream */
export function connectorCard(kind, owner) {
  const [words, target, list] = [KINDS[kind], `${owner}/${kind}s`, el("div", {}, waiting())];

  /** @param {Connector} connector */
  function row(connector) {
    const end = connector[kind];
    const topic = end?.topic && `${end.kafka ? "Kafka" : "MQTT"} topic ${end.topic}`;
    const place = end?.clientAddress ?? topic ?? (end?.queue ? `queue ${end.queue}` : `exchange ${end?.exchange}`);
    const remove = () =>
      dialog(`Remove this ${kind}?`, "Remove", [el("p", {}, place)], () =>
        change("DELETE", `${target}/${connector.id}`).then(refresh),
      );
    const cells = [el("span", { class: "term" }, place), badge(connector.status), count(connector.messages)];
    return [
      ...cells,
      el("span", { class: "term" }, connector.lastError ?? "–"),
      button("Remove", remove, { class: "link" }),
    ];
  }

  async function refresh() {
    /** @type {Connector[] | Refusal} */
    const all = await get(target).catch((error) => (error instanceof Refusal ? error : Promise.reject(error)));
    if (all instanceof Refusal) return show(list, el("p", { class: "empty" }, all.message));
    // Those in trouble come first, since only so many are shown.
    const shown = all
      .toSorted((a, b) => Number(b.status === "RETRYING") - Number(a.status === "RETRYING"))
      .slice(0, 50);
    const more =
      all.length > shown.length && el("p", { class: "empty" }, `and ${count(all.length - shown.length)} more`);
    show(list, table([words.end, "State", "#Messages", "Last error", ""], shown.map(row), words.empty), more);
  }

  const add = () =>
    dialog(words.add, "Add", words.fields(), (values) => change("POST", target, fieldsOf(values)).then(refresh));
  return { element: card(words.title, [button(words.add, add)], list), refresh };
}
