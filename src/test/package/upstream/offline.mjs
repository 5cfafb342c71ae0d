// Upstream's tests name real hosts and mock the network. Should a mock stop fitting, stay offline.
import { Socket } from 'node:net';

Socket.prototype.connect = function () {
  return this.destroy(new Error('Unit tests have no network'));
};
