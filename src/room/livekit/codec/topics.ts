// Not imported from the extensions, which a room from `./core` must be able to leave out.
export const RPC_REQUEST_TOPIC = 'lk.rpc_request';
export const RPC_RESPONSE_TOPIC = 'lk.rpc_response';
export const CHAT_TOPICS = ['lk.chat', 'lk-chat-topic'];
export const TRANSCRIPTION_TOPIC = 'lk.transcription';
export const RPC_ID_ATTRIBUTE = 'lk.rpc_request_id';
export const RPC_METHOD_ATTRIBUTE = 'lk.rpc_request_method';
