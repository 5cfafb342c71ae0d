import { expect } from 'chai';
import { CONNECTION_MODES } from './support/Meeting';
import { expectWholeStream } from './support/expectations';
import { rejoin, resume } from './support/faults';
import { playing, publishMedia } from './support/media';
import { scenario } from './support/scenario';

describe('Audio and video', () => {
  for (const [mode, options] of Object.entries(CONNECTION_MODES)) {
    scenario(
      `publish, subscribe and survive both kinds of reconnect, with ${mode}`,
      { load: 'heavy' },
      async ({ meet }) => {
        const { alice, bob } = await meet({ alice: options, bob: options });

        await publishMedia(alice);
        await playing(bob, 'at first');
        for (const reconnect of [resume, rejoin]) {
          for (const peer of [alice, bob]) {
            await reconnect(peer);
            await playing(bob, `after a ${reconnect.name} of ${peer.identity}`);
          }
        }

        expect(
          await alice.run(({ room }) => room.localParticipant.trackPublications.size),
        ).to.equal(2);
        await expectWholeStream(alice, bob);
      },
    );
  }
});
