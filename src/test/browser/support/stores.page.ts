// Runs in a page, as the global `stores`. Each store takes in a room as its apps do.
import * as mobx from 'mobx';
import { proxy, ref as opaque } from 'valtio/vanilla';
import { subscribeKey } from 'valtio/vanilla/utils';
import { ref, watchEffect } from 'vue';
import type { Room } from '../../bed/sdk';

interface State {
  room: Room;
  count: number;
  addressees: string[];
}

interface Store {
  create(state: State): State;
  /** Runs `effect` now, and again whenever the store finds that it has to. */
  watch(state: State, effect: () => void): unknown;
}

export const Vue: Store = {
  create: (state) => ref(state).value as State,
  watch: (_state, effect) => watchEffect(effect),
};

export const MobX: Store = {
  create(state) {
    mobx.configure({ enforceActions: 'never' });
    // MobX leaves an instance of a class alone, unless it is told which fields to observe.
    mobx.makeObservable(state.room, { state: true, remoteParticipants: true });
    return mobx.observable(state);
  },
  watch: (_state, effect) => mobx.autorun(effect),
};

export const Valtio: Store = {
  // Upstream cannot connect from behind Valtio's proxy, so its apps exempt the room itself.
  create: (state) => proxy({ ...state, room: opaque(state.room) }),
  watch(state, effect) {
    effect();
    return subscribeKey(state, 'count', effect);
  },
};
