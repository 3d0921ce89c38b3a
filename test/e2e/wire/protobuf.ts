// Just enough protobuf for the tests. It shares no code with the proxy's.
const varint = (value) => (value > 127 ? [(value & 127) | 128, ...varint(value >>> 7)] : [value]);

/** Each field is `[number, value]`: an integer, a string, bytes, or more fields. */
export function encode(fields) {
  return Buffer.concat(
    fields
      .filter(([, value]) => value !== undefined)
      .flatMap(([number, value]) => {
        if (typeof value === "number") return Buffer.from([...varint(number << 3), ...varint(value)]);
        const bytes = Array.isArray(value) ? encode(value) : Buffer.from(value);
        return [Buffer.from([...varint((number << 3) | 2), ...varint(bytes.length)]), bytes];
      }),
  );
}

/** The values of each field, by number. */
export function decode(bytes = Buffer.alloc(0)) {
  const fields = {};
  let at = 0;
  const read = () => {
    let value = 0;
    for (let shift = 0; ; shift += 7) {
      const byte = bytes.readUInt8(at++);
      value += (byte & 127) * 2 ** shift;
      if (byte < 128) return value;
    }
  };
  while (at < bytes.length) {
    const tag = read();
    let value = read();
    if (tag % 8 === 2) value = bytes.subarray(at, (at += value));
    else if (tag % 8 !== 0) throw new Error(`unexpected tag ${tag}`);
    if (at > bytes.length) throw new Error("a field is cut short");
    (fields[tag >> 3] ??= []).push(value);
  }
  return fields;
}

const text = (values) => values?.[0].toString() || undefined;
const entries = (number, map = {}) =>
  Object.entries(map).map(([key, value]) => [
    number,
    [
      [1, key],
      [2, value],
    ],
  ]);
const mapOf = (values = []) => Object.fromEntries(values.map(decode).map((entry) => [text(entry[1]), text(entry[2])]));

export function envelope(kind, fields, apiVersion = "v1") {
  return Buffer.concat([
    Buffer.from("k8s\0"),
    encode([
      [
        1,
        [
          [1, apiVersion],
          [2, kind],
        ],
      ],
      [2, fields],
      [3, ""],
      [4, ""],
    ]),
  ]);
}

export function metadataFields({ name, namespace, resourceVersion, labels, annotations, ownerReferences = [] }) {
  const owners = ownerReferences.map((owner) => [
    13,
    [
      [1, owner.kind],
      [3, owner.name],
      [5, owner.apiVersion],
      [6, Number(owner.controller ?? 0)],
    ],
  ]);
  return [
    [1, name],
    [3, namespace],
    [6, resourceVersion],
    ...entries(11, labels),
    ...entries(12, annotations),
    ...owners,
  ];
}

export const objectFields = ({ metadata, data }) => [[1, metadataFields(metadata)], ...entries(2, data)];

export function encodeList({ metadata = {}, items }) {
  const listMeta = [
    [2, metadata.resourceVersion],
    [3, metadata.continue],
    [4, metadata.remainingItemCount],
  ];
  return envelope("ConfigMapList", [[1, listMeta], ...items.map((item) => [2, objectFields(item)])]);
}

export function encodeEvent({ type, object }) {
  const event = encode([
    [1, type],
    [2, [[1, envelope("ConfigMap", objectFields(object))]]],
  ]);
  const length = Buffer.alloc(4);
  length.writeUInt32BE(event.length);
  return Buffer.concat([length, event]);
}

export function encodeLease({ metadata, spec }) {
  const fields = [
    [1, metadataFields(metadata)],
    [
      2,
      [
        [1, spec.holderIdentity],
        [2, spec.leaseDurationSeconds],
      ],
    ],
  ];
  return envelope("Lease", fields, "coordination.k8s.io/v1");
}

function decodeItem(bytes) {
  const meta = decode(decode(bytes)[1][0]);
  const [name, namespace, resourceVersion] = [meta[1], meta[3], meta[6]].map(text);
  return {
    metadata: { name, namespace, resourceVersion, labels: mapOf(meta[11]), annotations: mapOf(meta[12]) },
    bytes,
  };
}

function open(bytes) {
  if (bytes.subarray(0, 4).toString() !== "k8s\0") throw new Error("no magic");
  const fields = decode(bytes.subarray(4));
  return { kind: text(decode(fields[1][0])[2]), raw: fields[2][0] };
}

export function decodeObject(bytes) {
  const { kind, raw } = open(bytes);
  if (kind !== "Status") return { kind, ...decodeItem(raw) };
  const status = decode(raw);
  return { kind, reason: text(status[4]), code: status[6]?.[0], details: { name: text(decode(status[5]?.[0])[1]) } };
}

export function decodeList(bytes) {
  const list = decode(open(bytes).raw);
  const meta = decode(list[1][0]);
  const metadata = { resourceVersion: text(meta[2]), continue: text(meta[3]), remainingItemCount: meta[4]?.[0] };
  return { metadata, items: (list[2] ?? []).map(decodeItem) };
}

export function decodeEvent(bytes) {
  const event = decode(bytes);
  return { type: text(event[1]), object: decodeObject(decode(event[2][0])[1][0]) };
}
