import { expect } from 'chai';
import { MiB } from '../../../room/core/limits';
import { Order } from '../../../room/session/agent/Order';

describe("the order of an agent's packets", () => {
  let delivered: object[];
  let order: Order<{ size: number }>;
  beforeEach(() => {
    delivered = [];
    order = new Order((packet) => delivered.push(packet));
  });

  it('holds a bounded number of bytes, however many slots are kept', () => {
    for (let count = 0; count < 100; count++) order.keep(1);
    for (let count = 0; count < 9; count++) order.put({ size: MiB });
    expect(delivered).to.have.length(9);
  });

  it('holds a bounded number of slots that were given up', () => {
    order.keep(1);
    order.put({ size: 1 });
    for (let count = 0; count < 30_000; count++) order.fill(order.keep(1));
    expect(delivered).to.have.length(1);
  });
});
