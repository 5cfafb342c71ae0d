import { NegotiationError } from '../../errors';

/**
 * A rejoin interrupted a track's publication. Unlike other negotiation errors this one causes no
 * rejoin itself, so publishing again cannot loop.
 */
export class PublicationOvertaken extends NegotiationError {
  /**
   * How long a republished track waits for the rejoin, in ms. The wait ends sooner if the engine
   * gives up.
   */
  readonly patience = 3_600_000;

  constructor() {
    super('a rejoin overtook the publication');
  }
}
