import { expect } from 'chai';
import { until } from '../bed';
import { App } from './install/App';
import { type Visitor, inChatRoom } from './install/chatRoom';

const heardBy = async (visitor: Visitor) => (await visitor.lines()).filter(({ remote }) => remote);

describe('an unchanged React app', function () {
  this.timeout(600_000);
  let app: App;

  before(() => {
    app = new App();
    app.addFork('a tarball');
    app.build();
  });

  it('names a newcomer who speaks at once, in Chat and in useDataChannel', () =>
    inChatRoom(app, async ({ join }) => {
      const alice = await join('alice');
      await join('bob');

      expect(await alice.wavers()).to.equal('bob');
      await until('alice hears bob', async () => (await heardBy(alice)).length > 0);
      expect(await heardBy(alice)).to.deep.equal([{ name: 'bob', text: 'hello', remote: true }]);
    }));

  it('shows the whole chat, once and in order, across a rejoin', () =>
    inChatRoom(app, async ({ bed, join }) => {
      const alice = await join('alice');
      const bob = await join('bob');
      await alice.wavers();
      await bob.say('before');
      await alice.sees('before');

      alice.link.cut();
      await bob.say('while alice is offline');
      await bed.server.kill();
      await bob.say('while the server is down');
      await bed.server.start();
      alice.link.restore();
      await until(
        'both have rejoined',
        async () => {
          const present = await bed.server.api.listParticipants('chat').catch(() => []);
          return present.length === 2;
        },
        60_000,
      );
      await Promise.all([alice.until('connected'), bob.until('connected')]);
      await bob.say('after');
      await alice.sees('after');

      const heard = await heardBy(alice);
      expect(heard.map(({ text }) => text)).to.deep.equal([
        'hello',
        'before',
        'while alice is offline',
        'while the server is down',
        'after',
      ]);
      expect(heard.filter(({ name }) => name !== undefined && name !== 'bob')).to.deep.equal([]);
    }));
});
