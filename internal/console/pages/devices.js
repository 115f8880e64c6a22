// The list of devices, and for the admin the users who own them.

import { call, url } from "./api.js";
import { poll } from "./current.js";
import { fill, h } from "./dom.js";
import { ago, count, json } from "./format.js";
import { listing } from "./paging.js";
import { badge, button, card, confirmed, copy, dialog, empty, field, heading, input, notice, search, select, table } from "./parts.js";

/** @typedef {{name: string, value: unknown, update_time?: string}} Module */
/** @typedef {{name: string, user: string, kind: string, online: boolean, seen?: string, error: string, modules: Module[], outputs?: Output[]}} Device */
/** @typedef {{module: string, value: unknown, basis: string}} Output */
/** @typedef {{name: string, user: string, key: string, topic: string, report_topic?: string, listen: string[]}} Access */

const pageSize = 50;

/** @param {Device} d */
export const presence = (d) => (d.online ? badge("good", "online") : badge("idle", "offline"));

/** Writes a module's value as a board would. @param {{value: unknown}} m */
export function valueOf({ value }) {
  if (typeof value === "string") return value;
  return value instanceof Object && "lat" in value && "lon" in value ? `${value.lat}; ${value.lon}` : json(value);
}

/** @param {string} label @param {string} [text] */
const handed = (label, text) => text && h("div.handed", h("div", h("h3", label), h("code.wrap", text)), copy(text));

/** Shows what a board needs, which the API tells only once. @param {Access} a */
export function showAccess(a) {
  return dialog(`The key of ${a.name}`, [
    notice("warn", "Copy it now. Sluice keeps only a hash, and cannot show it again."),
    handed("Key", a.key), handed(a.report_topic ? "Subscribe to" : "Publish to", a.topic), handed("Report its state to", a.report_topic),
    handed("User name, with an empty password", a.user), a.listen.map((address) => handed("Broker", address)),
    a.listen.length === 0 && notice("warn", "The config has no broker, so no board can connect yet."),
  ], { wide: true });
}

/** @param {import("./app.js").Visit} visit */
export async function devicesPage({ main, signal, session }) {
  let text = "";
  const devices = listing((after) => url`/devices?limit=${pageSize}&text=${text}&after=${after}`, (items) => {
    if (items.length > 0) return deviceTable(items, session.admin);
    return text ? empty("No device matches") : empty("There are no devices yet", "A sensor sends readings, and an actuator takes commands. Each belongs to a user, and has a key of its own.");
  });
  const users = session.admin && userList();
  const add = () => void dialog("Add a device", [
    field("Name", input({ name: "name", required: true, pattern: "[A-Za-z]\\w*" }), "Letters, digits and _, starting with a letter."),
    session.admin && field("User", input({ name: "user", required: true }), "The user who owns it. Add one first if there is none."),
    field("Kind", select({ name: "kind" }, [["sensor", "sensor: sends readings"], ["actuator", "actuator: takes commands"]])),
    field("Its firmware names modules", select({ name: "spelling" }, [["m", "m1, m2, …"], ["module", "module1, module2, …"]])),
  ], {
    submit: "Add",
    async work(spec) {
      showAccess(await call("POST", "/devices", { user: session.user, ...spec }));
      await Promise.all([devices.load(), users && users.load()]);
    },
  });
  const changePassword = () => void dialog("Change your password", [
    field("Present password", input({ name: "current", type: "password", required: true, autocomplete: "current-password" })),
    field("New password", input({ name: "password", type: "password", required: true, autocomplete: "new-password" }), "You are then signed out everywhere."),
  ], { submit: "Change", work: (change) => call("PUT", url`/users/${session.user}/password`, change).then(signedOut) });
  const signedOut = () => dispatchEvent(new CustomEvent("signedout", { detail: "the password is changed; sign in with the new one" }));
  const narrow = (/** @type {string} */ typed) => {
    text = typed;
    return devices.restart();
  };

  await Promise.all([devices.load(), users && users.load()]);
  fill(main, heading("Devices", !session.admin && button("Change password", changePassword), button("Add a device", add, "primary")),
    card(session.admin ? "All devices" : "Your devices", devices.element, search("Filter by name", narrow)), users && users.element);
  poll(signal, () => devices.load().then(() => 2000));
}

/** @param {Device[]} devices @param {boolean} admin */
function deviceTable(devices, admin) {
  return table(["Name", "State", "Kind.optional", ...(admin ? ["User.optional"] : []), "Modules.fill", "Seen.number.optional"], devices.map((d) => ({
    key: d.name,
    cells: [
      h("a", { href: `#/devices/${d.name}` }, h("strong", d.name)), presence(d), d.kind, ...(admin ? [d.user] : []),
      h("div.chips", d.modules.slice(0, 6).map((m) => h("code", `${m.name} = ${valueOf(m).slice(0, 24)}`)), d.modules.length > 6 && "…"), ago(d.seen),
    ],
  })));
}

function userList() {
  const showPassword = (account) => dialog(`The password of ${account.name}`, [notice("warn", "Copy it now. It cannot be shown again."), handed("Password", account.password)]);
  const reset = ({ name }) => confirmed(`Give ${name} a new password?`, "The present one stops working, and its sessions end.", "Make a new one",
    async () => showPassword(await call("PUT", url`/users/${name}/password`, {})));
  const remove = ({ name }) => confirmed(`Remove ${name}?`, "The user's devices and their history are removed too, for good.", "Remove",
    () => call("DELETE", url`/users/${name}`).then(users.restart));
  const add = () => void dialog("Add a user", field("Name", input({ name: "name", required: true }), "Sluice makes the password."), {
    submit: "Add",
    async work(account) {
      showPassword(await call("POST", "/users", account));
      await users.load();
    },
  });
  const users = listing((after) => url`/users?limit=${pageSize}&after=${after}`, (items) => {
    if (items.length === 0) return empty("There are no users yet", "A user signs in here, and sees and controls only their own devices.");
    return table(["Name.fill", "Devices.number", ".number"], items.map((u) => ({
      key: u.name,
      cells: [h("strong", u.name), count(u.devices), [button("New password", () => reset(u), "small"), " ", button("Remove", () => remove(u), "small")]],
    })));
  });
  return { load: users.load, element: card("Users", users.element, button("Add a user", add, "small")) };
}
