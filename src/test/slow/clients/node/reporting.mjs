// What the rtc-node participants print. ../ForeignClient.ts reads it.
const LOG_WARN = 1;

export const report = (event, text, from) => console.log(JSON.stringify({ event, text, from }));

/** The binding does not print what the Rust core logs. Call this once connected. */
export function printCoreWarnings() {
  globalThis._ffiClientInstance.on('ffi_event', ({ message }) => {
    if (message.case !== 'logs') return;
    for (const record of message.value.records) {
      if (record.level <= LOG_WARN) console.error(record.message);
    }
  });
}
