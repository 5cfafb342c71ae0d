import { NegotiationError } from '../../errors';

/** Unlike other failed negotiations it causes no rejoin itself, so trying again cannot loop. */
export class PublicationOvertaken extends NegotiationError {
  /** How long a track that was published before waits for the rejoin. Giving up ends it sooner. */
  readonly patience = 3_600_000;

  constructor() {
    super('a rejoin overtook the publication');
  }
}
