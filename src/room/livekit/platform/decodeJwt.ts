function decodeBase64Url(encoded: string): string {
  const bytes = atob(encoded.replace(/-/g, '+').replace(/_/g, '/'));
  const escape = (byte: string) => `%${byte.charCodeAt(0).toString(16).padStart(2, '0')}`;
  // This refuses malformed UTF-8, as a `fatal` TextDecoder would.
  return decodeURIComponent(Array.from(bytes, escape).join(''));
}

/** Named as jose's error is, since apps can catch it from a token source. */
function invalid(message: string, cause?: unknown): Error {
  return Object.assign(new Error(message), { name: 'JWTInvalid', code: 'ERR_JWT_INVALID', cause });
}

/**
 * A token's claims, unverified. It stands in for jose's, which cannot load where `TextDecoder`
 * refuses `fatal`.
 */
export function decodeJwt<T>(token: string): T {
  const parts = typeof token === 'string' ? token.split('.') : [];
  if (parts.length !== 3) throw invalid('Invalid JWT');
  let claims: unknown;
  try {
    claims = JSON.parse(decodeBase64Url(parts[1]));
  } catch (cause) {
    throw invalid('Failed to decode the JWT payload', cause);
  }
  if (typeof claims !== 'object' || claims === null || Array.isArray(claims)) {
    throw invalid('Invalid JWT Claims Set');
  }
  return claims as T;
}
