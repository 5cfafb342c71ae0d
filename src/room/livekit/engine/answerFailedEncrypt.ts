import type { E2EEWorkerMessage, ErrorMessage } from '../../../e2ee/types';

/**
 * Runs in the E2EE worker, and answers a failed encryption request with an error. Without an
 * answer, that send would hold up every reliable message behind it.
 */
export function answerFailedEncrypt({ kind, data }: E2EEWorkerMessage, cause: unknown): void {
  if (kind !== 'encryptDataRequest') throw cause;
  const error = cause instanceof Error ? cause : new Error(String(cause));
  postMessage({ kind: 'error', data: { error, uuid: data.uuid } } satisfies ErrorMessage);
}
