// The codec of a soil probe. A frame on port 1 is a status byte, the battery's level,
// and then any number of readings: a byte for the kind, and a big-endian number.
var KINDS = {
  1: { name: "temperature", size: 2, signed: true, scale: 100 },
  2: { name: "moisture", size: 1, scale: 2 },
  3: { name: "conductivity", size: 2, scale: 1 },
};

function readNumber(bytes, at, kind) {
  if (at + kind.size > bytes.length) {
    throw new Error("the frame ends inside " + kind.name);
  }
  var n = 0;
  for (var i = 0; i < kind.size; i++) {
    n = n * 256 + bytes[at + i];
  }
  var range = Math.pow(256, kind.size);
  return (kind.signed && n >= range / 2 ? n - range : n) / kind.scale;
}

function decodeUplink(input) {
  if (input.fPort !== 1) {
    return { errors: ["unknown port " + input.fPort] };
  }
  var bytes = input.bytes;
  var data = { tilted: (bytes[0] & 1) === 1, battery: (2000 + bytes[1] * 10) / 1000 };
  for (var at = 2; at < bytes.length; at += 1 + kind.size) {
    var kind = KINDS[bytes[at]];
    if (!kind) {
      throw new Error("unknown kind of reading " + bytes[at]);
    }
    data[kind.name] = readNumber(bytes, at + 1, kind);
  }
  return { data: data };
}
