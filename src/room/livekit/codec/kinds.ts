import type { DataPacket } from '@livekit/protocol';
import { Purpose, Role } from '../../core/Message';
import {
  CHAT_TOPICS,
  RPC_ID_ATTRIBUTE,
  RPC_METHOD_ATTRIBUTE,
  RPC_REQUEST_TOPIC,
  RPC_RESPONSE_TOPIC,
} from './topics';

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

/** The id of the RPC request that this is the ack or the response to. */
export function answeredBy(content: Value): string | undefined {
  if (content.case === 'rpcAck' || content.case === 'rpcResponse') return content.value.requestId;
  const isResponse = content.case === 'streamHeader' && content.value.topic === RPC_RESPONSE_TOPIC;
  return isResponse ? content.value.attributes[RPC_ID_ATTRIBUTE] : undefined;
}

/** The RPC request that this is, or begins. */
export function requestIn(content: Value): { id: string; method: string } | undefined {
  if (content.case === 'rpcRequest') return content.value;
  if (content.case !== 'streamHeader' || content.value.topic !== RPC_REQUEST_TOPIC)
    return undefined;
  const { attributes } = content.value;
  return { id: attributes[RPC_ID_ATTRIBUTE], method: attributes[RPC_METHOD_ATTRIBUTE] };
}
