// The list of devices, and for the admin the users who own them.

import { handed, showKey } from "./access.js";
import { call, get, url } from "./api.js";
import { remember } from "./current.js";
import { fill, h } from "./dom.js";
import { ago, count, plural } from "./format.js";
import { described } from "./module.js";
import { listing } from "./paging.js";
import { badge, button, card, confirmed, dialog, empty, field, heading, input, notice, search, select, table } from "./parts.js";

/** @typedef {import("./module.js").Device} Device */
/** @typedef {{name: string, devices: number}} User */

const pageSize = 50;

/** @param {Device} d */
export const presence = (d) => (d.online ? badge("good", "online") : badge("idle", "offline"));

/** @param {import("./app.js").Visit} visit */
export async function devicesPage({ main, session, query, keep }) {
  let text = query.get("text") ?? "";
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
    work: async (spec) => showKey(await call("POST", "/devices", { user: session.user, ...spec })),
  });
  const changePassword = () => void dialog("Change your password", [
    field("Present password", input({ name: "current", type: "password", required: true, autocomplete: "current-password" })),
    field("New password", input({ name: "password", type: "password", required: true, autocomplete: "new-password" }), "You are then signed out everywhere."),
  ], { submit: "Change", work: (change) => call("PUT", url`/users/${session.user}/password`, change).then(signedOut) });
  const signedOut = () => dispatchEvent(new CustomEvent("signedout", { detail: "the password is changed; sign in with the new one" }));
  const narrow = (/** @type {string} */ typed) => {
    text = typed;
    remember({ text });
    return devices.restart();
  };

  await keep(() => Promise.all([devices.load(), users && users.load()]).then(() => 2000));
  fill(main, heading("Devices", !session.admin && button("Change password", changePassword), button("Add a device", add, "primary")),
    card(session.admin ? "All devices" : "Your devices", devices.element, search("Filter by name", narrow, text)), users && users.element);
}

/** @param {Device[]} devices @param {boolean} admin */
function deviceTable(devices, admin) {
  return table(["Name", "State.plain", "Kind.optional", ...(admin ? ["User"] : []), "Modules.fill.plain", "Seen.number.optional"], devices.map((d) => ({
    key: d.name,
    cells: [
      h("a", { href: `#/devices/${d.name}` }, h("strong", d.name)), presence(d), d.kind, ...(admin ? [d.user] : []),
      h("div.chips", d.modules.slice(0, 6).map((m) => {
        const { label, measure } = described(d, m.name);
        return h("code", `${label} = ${measure(m, 24)}`);
      }), d.modules.length > 6 && "…"), ago(d.seen),
    ],
  })));
}

function userList() {
  /** @param {{name: string, password: string}} account */
  const showPassword = (account) => void dialog(`The password of ${account.name}`,
    [notice("warn", "Copy it now. It cannot be shown again."), handed("Password", account.password)], { once: true });
  /** @param {User} user */
  const reset = ({ name }) => confirmed(`Give ${name} a new password?`, "The present one stops working, and its sessions end.", "Make a new one",
    async () => showPassword(await call("PUT", url`/users/${name}/password`, {})));
  /** @param {User} user */
  async function remove({ name }) {
    const { devices } = await get(url`/users/${name}`);
    confirmed(devices > 0 ? `Remove ${name} and ${plural(devices, "device")}?` : `Remove ${name}?`,
      devices > 0 ? "The devices' keys stop working, and their history is removed for good." : "This user has no devices.",
      "Remove", () => call("DELETE", url`/users/${name}`));
  }
  const add = () => void dialog("Add a user", field("Name", input({ name: "name", required: true }), "Sluice makes the password."), {
    submit: "Add", work: async (account) => showPassword(await call("POST", "/users", account)),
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
