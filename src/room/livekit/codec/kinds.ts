import type { DataPacket } from '@livekit/protocol';
import { Purpose, Role } from '../../core/Message';
import { CHAT_TOPICS, RPC_RESPONSE_TOPIC } from './topics';

type Value = DataPacket['value'];

export function roleOf(content: Value): Role {
  if (content.case === 'streamChunk') return Role.Chunk;
  if (content.case === 'streamTrailer') return Role.Trailer;
  return content.case === 'streamHeader' && !content.value.inlineContent ? Role.Header : Role.Whole;
}

export function purposeOf(topic: string | undefined, kind?: Value['case']): Purpose {
  if (kind === 'chatMessage' || (topic && CHAT_TOPICS.includes(topic))) return Purpose.Chat;
  const isRpc = kind === 'rpcAck' || kind === 'rpcResponse' || topic === RPC_RESPONSE_TOPIC;
  return isRpc ? Purpose.Rpc : Purpose.Data;
}
