/** Drops the oldest entry of a map or a set that has grown past `size`. */
export function trim<K>(table: Map<K, unknown> | Set<K>, size: number): void {
  if (table.size > size) table.delete(table.keys().next().value!);
}
