// A press's controller on node-opcua, for the tests. It takes a command on each line of
// stdin, as a JSON list of a name and arguments, and answers "done N RESULT".
const [dir, port] = process.argv.slice(2);
require("node:os").hostname = () => "localhost"; // so that node-opcua asks no name server
const fs = require("node:fs");
const ua = require("node-opcua");

const pki = new ua.OPCUACertificateManager({ rootFolder: `${dir}/pki`, automaticallyAcceptUnknownCertificate: false });
const users = new ua.OPCUACertificateManager({ rootFolder: `${dir}/users`, automaticallyAcceptUnknownCertificate: false });
/** @type {ua.OPCUAServer} */
let server;
/** @type {ua.Namespace} */
let press;
/** The values that clients have written to Slow, which never answers. */
const slowWrites = [];

const find = (/** @type {string} */ name) => press.findNode(`s=${name}`);

function add(name, dataType, value, options = {}) {
  const { sentAs = dataType, dimensions, ...rest } = options;
  const valueRank = dimensions?.length ?? (Array.isArray(value) && !sentAs.endsWith("64") ? 1 : -1);
  const variable = press.addVariable({
    componentOf: find("Press"), nodeId: `s=${name}`, browseName: name, dataType, valueRank, minimumSamplingInterval: 0, ...rest,
  });
  const arrayType = valueRank < 0 ? "Scalar" : dimensions ? "Matrix" : "Array";
  variable.setValueFromSource({ dataType: sentAs, arrayType, dimensions, value });
  return variable;
}

function addPress() {
  press.addObject({ organizedBy: server.engine.addressSpace.rootFolder.objects, nodeId: "s=Press", browseName: "Press" });
  press.addAnalogDataItem({
    componentOf: find("Press"), nodeId: "s=Force", browseName: "Force", dataType: "Double", minimumSamplingInterval: 0,
    engineeringUnits: ua.makeEUInformation("B47", "kN", "kilonewton"), engineeringUnitsRange: { low: 0, high: 1000 },
    accessLevel: "CurrentRead", userAccessLevel: "CurrentRead",
  }).setValueFromSource({ dataType: "Double", value: 12.5 });
  add("Setpoint", "Float", 23.4);
  add("Running", "Boolean", true);
  add("Count", "Int32", 0);
  add("Small", "Int16", -3);
  add("Huge", "UInt64", [0xffffffff, 0xffffffff]);
  add('"DB 1"."Größe; ${X}"', "String", "a");
  add("Started", "DateTime", new Date("2026-02-11T08:00:00Z"));
  add("Label", "LocalizedText", { text: "idle" });
  add("Frame", "ByteString", Buffer.from([1, 2]));
  add("Curve", "Float", [1.5, 2.5]);
  add("Flags", "Byte", [1, 2]);
  add("Grid", "Int32", [1, 2, 3, 4], { dimensions: [2, 2] });
  add("Dwell", "Duration", 5, { sentAs: "Double" });
  add("Loose", "Number", 5, { sentAs: "UInt16" });
  add("Mode", press.addEnumerationType({ browseName: "Modes", enumeration: ["off", "on"] }), 0, { sentAs: "Int32" });
  add("Limits", "Range", new ua.Range({ low: 0, high: 1 }), { sentAs: "ExtensionObject" });
  add("Trace", "Byte", [0]);
  add("Slow", "Int32", 0).writeValue = (_, data) => slowWrites.push(data.value.value);
}

const commands = {
  /** Starts the server. Each spare namespace moves the press's index up by one. */
  async start({ spare = 0, limits = true } = {}) {
    server = new ua.OPCUAServer({
      host: "127.0.0.1", hostname: "127.0.0.1", port: Number(port),
      serverCertificateManager: pki, userCertificateManager: users,
      securityPolicies: ["None", "Basic256Sha256", "Aes128_Sha256_RsaOaep", "Aes256_Sha256_RsaPss"].map((p) => ua.SecurityPolicy[p]),
      userManager: { isValidUser: (name, password) => name === "sluice" && password === "open-sesame" },
      defaultSecureTokenLifetime: limits ? 4000 : 600000,
      maxConnectionsPerEndpoint: 100,
      serverCapabilities: {
        maxSessions: 100, minSupportedSampleRate: 50,
        ...(limits && {
          maxMonitoredItemsPerSubscription: 8, maxSubscriptionsPerSession: 3,
          operationLimits: { maxNodesPerRead: 5, maxMonitoredItemsPerCall: 3, maxNodesPerBrowse: 4 },
        }),
      },
    });
    await server.initialize();
    for (let i = 0; i < spare; i++) {
      server.engine.addressSpace.registerNamespace(`urn:spare${i}`).addVariable({
        nodeId: "s=Count", browseName: "Count", dataType: "Int32", value: { dataType: "Int32", value: -1 },
      });
    }
    press = server.engine.addressSpace.registerNamespace("urn:press");
    addPress();
    await server.start();
    return server.certificateFile;
  },
  stop: () => server.shutdown(0),
  async trust(file, asUser) {
    const text = fs.readFileSync(file);
    await (asUser ? users : pki).trustCertificate(text[0] === 0x30 ? text : ua.convertPEMtoDER(text.toString()));
  },
  add: (name, value) => void add(name, "Int32", value),
  set(name, value, status = "Good", time = Date.now()) {
    const { dataType, arrayType } = find(name).readValue().value;
    find(name).setValueFromSource({ dataType, arrayType, value }, ua.StatusCodes[status], new Date(time));
  },
  fill: (name, length) => commands.set(name, Buffer.alloc(length)),
  get: (name) => find(name).readValue().value.value,
  slowWrites: () => slowWrites,
  /** Adds tag0, tag1 and so on. */
  addTags(count) {
    for (let i = 0; i < count; i++) add(`tag${i}`, "Int32", 0, { componentOf: undefined });
  },
  /** Sets each tag to 1, 2 and so on, once a second. */
  countUp(count, seconds) {
    let n = 0;
    const timer = setInterval(() => {
      if (++n === seconds) clearInterval(timer);
      for (let i = 0; i < count; i++) find(`tag${i}`).setValueFromSource({ dataType: "Int32", value: n });
    }, 1000);
  },
};

(async () => {
  console.log("ready");
  let n = 0;
  for await (const line of require("node:readline").createInterface({ input: process.stdin })) {
    const [name, ...args] = JSON.parse(line);
    console.log(`done ${++n} ${JSON.stringify((await commands[name](...args)) ?? null)}`);
  }
  process.exit();
})();
